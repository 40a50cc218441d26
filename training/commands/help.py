"""The text of --help."""

import textwrap

from ..config import catalog

_TRAIN = """\
Train an agent on a Gymnasium environment.

  {program} env=Pendulum memory=per
  {program} env=CartPole memory=prioritized-forgetting memory.capacity=5e3 seed=3
  {program} env=my_envs:Maze-v0 +env.kwargs.size=9
  {program} resume=latest steps=40000
  {program} -m env=Pendulum memory=vanilla,per seed='range(10)' out=outputs/study
      a sweep; add hydra/launcher=joblib for all cores, or hydra/launcher=slurm

Choices
{choices}

Main keys. Presets tune many of them; a run's config.yaml shows every key.
  memory.capacity: transitions held
  agent.hidden, agent.gamma, agent.lr: layer sizes such as [64,64], discount, learning rate
  agent.engine: auto, fused or torch
{keys}"""

_EVALUATE = """\
Score a trained policy, compare the runs of a sweep, or describe or export a buffer.

  {program}
  {program} run=outputs/RUN episodes=100 checkpoint=best video=true
  {program} run=outputs/study
  {program} run=outputs/RUN buffer=true export=data.npz

Keys
{keys}"""

_ALSO = {
    "env": "any Gymnasium id, module:Id-v0 or module:Class",
    "agent": "by default dqn for discrete actions and ddpg for continuous ones",
    "domains": "your own FILE.yaml",
    "memory/sampler": "module:Class",
    "memory/retention": "module:Class",
}


def usage(name: str, program: str) -> str:
    """The help of the command `name`. Its keys are its YAML file, comments and all."""
    text = (catalog.CONFIGS / f"{name}.yaml").read_text("utf-8-sig")
    keys = textwrap.indent(text.partition("\n\n")[2] if name == "train" else text, "  ")
    choices = "\n".join(
        textwrap.fill(
            "; ".join(
                [", ".join(catalog.names(group)), *([_ALSO[group]] if group in _ALSO else [])]
            ),
            100,
            initial_indent=f"  {group + '=':<19}",
            subsequent_indent=" " * 21,
            break_on_hyphens=False,
        )
        for group in catalog.GROUPS
    )
    template = _TRAIN if name == "train" else _EVALUATE
    return template.format(program=program, choices=choices, keys=keys.rstrip())
