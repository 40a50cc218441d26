"""`load_agent=`: starting a new run from what another has learned."""

from collections.abc import Callable
from pathlib import Path

from gymnasium.spaces import Box

from ...agents import Agent
from ...common.checkpoints import list_checkpoints, read_newest
from ...common.errors import UsageError
from ...common.spaces import are_alike
from ...common.state import load_tensors
from ..datasets.logged_spaces import fits_actions, fits_observations
from ..run import Run
from ..settings.combinations import agent_settings
from ..settings.defaults import SHAPING
from ..settings.imports import find_class
from ..settings.schema import Settings
from . import run_folder
from .checkpoint import AGENT
from .policy_file import POLICY
from .trained_policy import PolicyFile


def load_agent(run: Run, source: str, say: Callable[[str], object]) -> None:
    path = run_folder.find_run("load_agent", source)
    if run_folder.is_run(path) and not list_checkpoints(path):
        raise UsageError(f"load_agent={path} has no checkpoint yet")
    theirs, ours = run_folder.read_settings(path), run.settings.agent
    other_agent = _other_agent(theirs, run.settings)
    # SAC goes on from the temperature that it has learned, unless another one is asked for.
    is_own = ours.get("temperature") != theirs.agent.get("temperature")
    own_temperature = is_own or ours.get("learn_temperature") is False

    def adopt(checkpoint: Path) -> Path:
        trained = PolicyFile(checkpoint / POLICY)
        _check_fit(path, _other_spaces(trained, run) + other_agent)
        state = load_tensors(checkpoint / AGENT, "agent")
        try:
            run.agent.adopt(state, but=["temperature"] * own_temperature)
        except (KeyError, ValueError) as error:
            _check_fit(path, [f"its networks are not this agent's ({error})"])
        run.episodes.first_statistics = trained.statistics or run.episodes.first_statistics
        return checkpoint

    found = read_newest(path, adopt, say) if run_folder.is_run(path) else adopt(path)
    say(f"Starting from the agent in {found}.")
    usual = run.agent.Options.model_fields
    if own := [
        f"agent.{k}={ours[k]}" for k in SHAPING if k in usual and ours[k] != usual[k].default
    ]:
        say(f"Its networks are kept as they are, with {', '.join(own)}.")


def _other_agent(theirs: Settings, ours: Settings) -> list[str]:
    path, new = str(theirs.agent.get("_target_")), agent_settings(ours)[0]
    # A user's class is not imported. Its keys and its weights show whether it fits.
    old = find_class("agent", path, Agent) if path.startswith("relive.agents.") else new
    if not (issubclass(old, new) or issubclass(new, old)):
        return [f"it has agent={theirs.choices['agent']}, not {ours.choices['agent']}"]
    return [
        f"it has agent.{key}={theirs.agent.get(key)}, not {ours.agent.get(key)}"
        for key in SHAPING
        if theirs.agent.get(key) != ours.agent.get(key)
        and (key != "dueling_streams" or ours.agent.get("dueling"))
    ]


def _other_spaces(trained: PolicyFile, run: Run) -> list[str]:
    spaces = {
        "observation": (trained.form.raw_space, run.form.raw_space),
        "action": (trained.action_space, run.actions.raw_space),
    }
    if trained.has_logged_spaces:
        if isinstance(run.form.raw_space, Box) and fits_observations(*spaces["observation"]):
            del spaces["observation"]
        # With other bounds the weights mean other actions, until the logs have corrected that.
        is_refitted = run.settings.constraint.reach is not None and run.agent.policy.choices is None
        if is_refitted and (run.settings.has_no_env or fits_actions(*spaces["action"])):
            del spaces["action"]
    faults = [
        f"its {kind} space is {theirs}, not {ours}"
        for kind, (theirs, ours) in spaces.items()
        if not are_alike(theirs, ours)
    ]
    if faults and trained.has_logged_spaces and run.settings.load_buffer is None:
        faults.append("it took its bounds from logs, so give those too, with load_buffer=")
    if trained.statistics and not run.normalizers.fit(trained.statistics):
        faults.append("it has other normalizing wrappers")
    # Flattening keeps the order of a network's inputs, but it gives no image its convolutions.
    if trained.form.flattens and run.agent.policy.encode.images:
        faults.append("it has env.flatten=true")
    return faults


def _check_fit(path: Path, faults: list[str]) -> None:
    if faults:
        raise UsageError(f"load_agent={path} does not fit this run: {'; '.join(faults)}")
