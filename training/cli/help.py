"""The text of --help."""

import textwrap

from ..settings import catalog

_TRAIN = """\
Train an agent on a Gymnasium environment. The repository's docs/settings.md has every key.
  {program} env=Pendulum memory=per
  {program} env=my_envs:Maze +env.kwargs.size=9 steps=5e4 agent.lr=3e-4
  {program} config=my.yaml seed=3          settings from a file; --cfg job only prints them
  {program} resume=latest steps=40000      --version prints Relive's version
  {program} -m env=Pendulum memory=vanilla,per 'seed=range(10)' hydra/launcher=joblib
  {program} -m env=my_envs:Maze search.trials=40

{choices}

  steps=, seed=, batch_size=, num_envs=, memory.capacity=, agent.hidden=[64,64], agent.gamma=
  eval.every=, eval.episodes=, eval.stop_at=SCORE, eval.share_env=true (one instance only), label=
  out=FOLDER, load_agent=RUN (its weights), load_buffer=RUN or FILE, offline=true (that alone)"""

_EVALUATE = """\
Score a trained policy, compare the runs of a sweep, or describe or export a buffer.

  {program}
  {program} run=outputs/RUN episodes=100 checkpoint=best video=true
  {program} run=outputs/RUN controller=my_rules:PID trace=true
  {program} run=outputs/study
  {program} run=outputs/RUN buffer=true export=data.npz

Keys
{keys}"""

_ALSO = {
    "env": "any Gymnasium id, module:Class or module:function",
    "agent": "by default dqn for discrete actions and sac for continuous ones",
    "domains": "your own FILE.yaml",
    "memory/sampler": "module:Class",
    "memory/retention": "module:Class",
}


def usage(name: str, program: str) -> str:
    """The help of the command `name`. That of evaluate lists its YAML file, comments and all."""
    if name == "train":
        return _TRAIN.format(program=program, choices="\n".join(map(_choices, catalog.GROUPS)))
    lines = (catalog.CONFIGS / "evaluate.yaml").read_text("utf-8-sig").splitlines()
    keys = "\n".join(
        "  {:<18}{}".format(*line.replace(": ", "=", 1).split(" # ", 1), "").rstrip()
        for line in lines
        if line[:1].isalpha()
    )
    return _EVALUATE.format(program=program, keys=keys)


def _choices(group: str) -> str:
    text = ", ".join(catalog.names(group)) + (f"; {_ALSO[group]}" if group in _ALSO else "")
    first, later = f"  {group + '=':<19}", " " * 21
    return textwrap.fill(
        text, 100, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
