"""What a run says about its environment before the first step."""

from collections.abc import Iterator

from ..envs.normalizers import SETTLED
from ..run import Run
from ..saving.trained_policy import NEEDS_WRAPPERS


def env_notes(run: Run) -> Iterator[str]:
    normalizers = next(iter(run.eval_envs.values())).normalizers
    if run.form.mask_size:
        yield "the environment gives action masks, which are obeyed unless env.action_mask=false."
    if normalizers:
        yield (
            f"the statistics of normalizing wrappers stop moving after {SETTLED} steps, so that "
            "the replay buffer stays true."
        )
    if run.recipe is not None:
        yield (
            "the saved policy does the work of NormalizeObservation itself, with this run's "
            "statistics. Give it observations from the environment without that wrapper."
        )
    elif normalizers.of_observations:
        yield f"{NEEDS_WRAPPERS}. From Python, use load_policy(run).for_env(env)."
    if normalizers.of_rewards:
        yield "returns and scores are in the environment's own reward, before NormalizeReward."
    yield from _idle_frames(run)


def _idle_frames(run: Run) -> Iterator[str]:
    env = run.settings.env
    if env.frames == 1:
        return
    stacks = "It stacks nothing itself: env.stack does." * (env.stack == 1)
    if "frames" not in run.settings.memory.storage:
        yield (
            f"env.frames={env.frames} has no effect with this storage, which holds every stack "
            f"whole. memory/storage=shared holds each frame once. {stacks}".strip()
        )
    elif stacks and len(run.form.raw_space.shape or ()) == 1:
        yield f"env.frames={env.frames} only tells the storage of an existing stack. {stacks}"
