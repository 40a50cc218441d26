"""Writing a policy as an ONNX file, once ONNX Runtime has shown that it acts the same."""

import contextlib
import copy
import functools
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box

from ...agents.networks.encoder import with_summary
from ...agents.networks.history import RecurrentState
from ...agents.networks.statistics import GAIN, MEAN
from ...common.disk import write_file
from ...common.errors import RunError, UsageError, writing
from ...common.nested import list_parts, map_parts
from ..checkpoints.trained_policy import NEEDS_WRAPPERS, TrainedPolicy
from ..envs.masks import KEY
from ..optional_packages import naming_extras
from .onnx_graph import NEXT_STATE, STATE, Graph

SUFFIX = ".onnx"
_TRIED = 64
_TOLERANCE, _TIE = 1e-4, 1e-5
"""As shares of an action's range, and of the largest Q value."""


def export_onnx(trained: TrainedPolicy, path: Path, say: Callable[[str], object]) -> None:
    with naming_extras():
        import onnxruntime
        import onnxscript  # noqa: F401  # Named here, so that its absence names the extra.
    if path.exists():
        raise UsageError(f"export={path} already exists. Choose another name")
    if trained.needs_wrappers:
        raise UsageError(f"cannot export: {NEEDS_WRAPPERS}. Train with that wrapper last, or none")
    graph = Graph(trained).eval()
    obs, masks = _examples(trained, graph.takes_mask)
    arrays = [part for _, part in list_parts(obs)] + ([] if masks is None else [masks])
    arrays += [_example_states(trained, obs, masks)] if graph.is_recurrent else []
    inputs = dict(zip(graph.input_names(), arrays, strict=True))
    model = _translate(graph, inputs)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers)
    for count in (1, _TRIED):
        given = {name: x[:count] for name, x in inputs.items()}
        results = dict(zip(graph.output_names(), session.run(None, given), strict=True))
        actions, *parts = (x for name, x in results.items() if name != NEXT_STATE)
        first = map_parts(lambda part, count=count: part[:count], obs)
        states = (given[STATE], results[NEXT_STATE]) if graph.is_recurrent else None
        agrees = _agrees(trained, first, None if masks is None else masks[:count], actions, states)
        expected = (x for _, x in list_parts(trained.actions.batch(actions)))
        if not (agrees and all(map(np.array_equal, parts, expected))):
            raise RunError("the ONNX model does not act as the policy does, so it was not written")
    if parts:
        del model.graph.output[0]  # The agent's own action was only for that check.
    outputs = {x.name: results[x.name] for x in model.graph.output}
    with writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, model.SerializeToString())
    say(f"Wrote the policy of step {trained.step:,} to {path}, checked with ONNX Runtime.")
    for name, x in (inputs | outputs).items():
        kind, shape = "output" if name in outputs else "input", ("batch", *x.shape[1:])
        say(f"  {kind:<7}{name}: {x.dtype} [{', '.join(map(str, shape))}]")


def _translate(graph: Graph, inputs: dict[str, np.ndarray]) -> Any:
    example = tuple(torch.tensor(x[:3]) for x in inputs.values())
    batch = ({0: torch.export.Dim("batch")},) * len(example)
    try:
        with _quietly(), torch.no_grad():
            # Only strict tracing leaves the batch's size open where a network calls len().
            program = torch.export.export(graph, example, dynamic_shapes=(batch,), strict=True)
            found: Any = torch.onnx.export(
                program, input_names=list(inputs), output_names=graph.output_names(), verbose=False
            )
    except Exception as error:  # Whatever torch makes of a user's network.
        raise RunError(f"torch cannot export this network: {str(error).strip():.600}") from error
    found.rename_axes({found.model.graph.inputs[0].shape[0]: "batch"})
    model = found.model_proto
    _clear_notes(model)
    return model


def _clear_notes(message: Any) -> None:
    """The exporter notes stack traces at every level, and with them this machine's paths."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                _clear_notes(inner)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter lists the packages that it could do without, and its own deprecations."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _examples(trained: TrainedPolicy, takes_mask: bool) -> tuple[Any, np.ndarray | None]:
    """Random observations. Readings lie near their usual values, where nothing is saturated."""
    form, rng = trained.form, np.random.default_rng(0)
    space = copy.deepcopy(form.raw_space)
    space.seed(0)
    usual = {part.route: part.stats for part in trained.policy.encode.vectors}
    routes = (route for route, _ in list_parts(form.space))  # The raw parts come first.

    def draw(part: Any) -> np.ndarray:
        readings = None if form.flattens else usual.get(next(routes))
        if not (isinstance(part, Box) and part.low.dtype.kind == "f"):
            return np.array([part.sample() for _ in range(_TRIED)], part.dtype)
        values = rng.normal(size=(_TRIED, part.low.size))
        if trained.normalization is not None:
            mean, std = trained.normalization[:2].reshape(2, -1)
            values = mean + std * values
        elif readings is not None:
            mean, gain = readings.table[[MEAN, GAIN]]
            values = mean + values / np.where(gain, gain, 1)
        values = np.clip(values.reshape(_TRIED, *part.shape), part.low, part.high)
        return np.asarray(values, part.dtype)

    obs = map_parts(draw, space)
    if form.reads_own_mask:
        obs[KEY] = map_parts(lambda x: rng.integers(2, size=x.shape).astype(x.dtype), obs[KEY])
    masks = rng.random((_TRIED, form.mask_size)) < 0.5
    return obs, masks if takes_mask else None


def _example_states(trained: TrainedPolicy, obs: Any, masks: Any) -> np.ndarray:
    """Of episodes that are three steps old, or that have just begun."""
    policy, carried, prepared = trained.policy, RecurrentState(), trained.prepare(obs, masks)
    for shift in (3, 2, 1):
        earlier = map_parts(functools.partial(np.roll, shift=shift, axis=0), prepared)
        policy.act_recurrently(policy, carried, earlier)
    carried.reset(slice(1, None, 4))
    return np.asarray(carried.state)


def _agrees(trained: TrainedPolicy, obs: Any, masks: Any, actions: np.ndarray, states: Any) -> bool:
    """A recurrent model's `states` are the one that it was given and the one that it returned."""
    policy, space = trained.policy, trained.actions.space
    prepared = trained.prepare(obs, masks)
    policy.carried.state, encoded = states and states[0], policy.encode(prepared)
    expected = trained.choose(prepared, masks)
    policy.reset()
    if actions.shape != expected.shape:
        return False
    if states:
        summary, state = policy.history_step(encoded, states[0])
        encoded, state = with_summary(encoded, summary), [state, policy.encode_action(actions)]
        if not np.allclose(states[1], np.hstack(state), _TOLERANCE, _TOLERANCE):
            return False
    if isinstance(space, Box):
        is_float = space.low.dtype.kind == "f"
        slack = (
            _TOLERANCE * (space.high.astype(float) - space.low)
            + np.spacing(abs(expected)) * is_float
        )
        off = abs(actions.astype(float) - expected) > slack
        return bool(off.mean() <= (0 if is_float else 0.02))  # Rounding.
    assert policy.choices is not None
    outputs = policy.forward(encoded)
    values = outputs.reshape(len(actions), policy.choices.branches, -1)
    ours, theirs = (
        np.take_along_axis(values, policy.choices.to_index(x)[..., None], 2)
        for x in (actions, expected)
    )
    return bool(np.allclose(ours, theirs, rtol=0, atol=_TIE * abs(values).max()))
