"""The names that `configs/` offers."""

from pathlib import Path

from ...common.errors import UsageError, suggest

CONFIGS = Path(__file__).parents[2] / "configs"
PARTS = ("memory/storage", "memory/sampler", "memory/retention")
GROUPS = ("env", "agent", "memory", *PARTS, "domains", "model")
_ALIASES = {("memory", "prioritized"): "per"}
_BASES = {"any", "Atari"}
"""Files that other environments build on."""


def names(group: str) -> list[str]:
    return sorted({path.stem for path in (CONFIGS / group).glob("*.yaml")} - _BASES)


def tuned_agents(env: str) -> list[str]:
    """The agents that have a preset for this environment."""
    return [agent for agent in names("agent") if f"{env}_{agent}" in names("tuned")]


def find(group: str, name: str) -> str | None:
    """The file's name, whatever the case, and with _ for -."""
    wanted = name.lower().replace("_", "-")
    wanted = _ALIASES.get((group, wanted), wanted)
    return next((n for n in names(group) if n.lower().replace("_", "-") == wanted), None)


def choose(group: str, name: str) -> str:
    if (found := find(group, name)) is None:
        choices = names(group)
        if "," in name:
            raise UsageError(f"{group}={name} gives several values. For a sweep add -m")
        raise UsageError(
            f"{group}={name} is unknown.{suggest(name, choices)} Choose from: {', '.join(choices)}"
        )
    return found


def is_users(name: str) -> bool:
    """Whether a choice is the user's own class or file, rather than a name in the catalog."""
    return ":" in name or "." in name
