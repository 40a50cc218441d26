"""What a run says about its agent before the first step."""

from collections.abc import Iterator

from ...agents import Policy
from ...agents.policy import OtherNetworkError
from ..config.users_agents import acts_in_its_own_way
from ..run import Run


def agent_notes(run: Run) -> Iterator[str]:
    options, policy = run.agent.options, run.agent.policy
    if options.scale_obs and options.normalize_obs:
        yield "agent.scale_obs has no effect beside agent.normalize_obs=true."
    elif options.scale_obs and not any(part.is_scaled for part in policy.encode.vectors):
        yield "agent.scale_obs has no effect, because no observation is a float with finite bounds."
    if acts_in_its_own_way(type(run.agent)) and not options.normalize_obs:
        yield (
            f"{type(run.agent).__name__} builds or acts in its own way, so it gets raw units. "
            "If it reads observations only through its policy, add agent.normalize_obs=true "
            "and agent.normalize_reward=true."
        )
    if acts_in_its_own_way(type(run.agent)) and _may_hide_masks(run):
        yield (
            f"{type(run.agent).__name__} gets no action masks. If the environment has some, and "
            "the agent can take a Dict observation, add env.action_mask=auto."
        )
    for key in ("lr", "sigma", "epsilon"):
        first, last = (getattr(options, name, None) for name in (key, f"{key}_final"))
        if isinstance(first, float) and isinstance(last, float) and first < last:
            yield (
                f"agent.{key} will rise from {first:g} to {last:g}. To keep it low, set "
                f"agent.{key}_final too."
            )
    if not _can_be_rebuilt(policy):
        yield (
            "this agent makes its policy with code of its own. To load it from Python, use "
            "load_policy(run, rebuild=True)."
        )


def _may_hide_masks(run: Run) -> bool:
    return run.agent.policy.choices is not None and not run.settings.env.action_mask


def _can_be_rebuilt(policy: Policy) -> bool:
    """Whether the saved policy acts as the live one does."""
    try:
        Policy.from_state(policy.state(), policy.design.body)
    except OtherNetworkError:
        return False
    return True
