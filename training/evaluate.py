"""The evaluate command."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.progress import track

from ..agents.options import Checked, Count, Whole
from ..memory.spaces import describe_space
from . import run_folder
from .adapter import Adapter
from .arguments import apply, split
from .compose import load_config
from .console import Console
from .environments import make_env, naming_extras
from .errors import UsageError
from .evaluation import describe_cuts, play
from .policy_file import load_policy
from .run import limit_threads
from .seeds import Use, derive
from .settings import check


class EvaluateSettings(Checked):
    run: str
    checkpoint: str
    episodes: Count
    max_steps: Count | None
    seed: Whole
    render: bool
    video: bool


def evaluate(arguments: Sequence[str]) -> int:
    given, overrides = split(arguments, ("run", "checkpoint"))
    config = load_config("evaluate") | given
    apply(config, overrides)
    options, console = check(EvaluateSettings, config), Console()
    path = run_folder.find_run("run", options.run)
    settings = run_folder.read_settings(path)
    limit_threads(1)
    trained = load_policy(path, options.checkpoint, console.say)
    console.say(f"Evaluating {path} at step {trained.step:,} on {settings.env.id}.")

    limit = options.max_steps or settings.eval.max_steps
    first_seed = derive(settings.seed, Use.TEST_EPISODE, options.seed, 0)
    seeds = (
        derive(settings.seed, Use.TEST_EPISODE, options.seed, i) for i in range(options.episodes)
    )
    mode = "human" if options.render else None
    with contextlib.closing(Adapter(make_env(settings.env, mode))) as env, naming_extras():
        for found, expected in (
            (env.observe.raw_space, trained.observe.raw_space),
            (env.env.action_space, trained.policy.action_space),
        ):
            if describe_space(found) != describe_space(expected):
                raise UsageError(f"the policy was trained on {expected}, but now there is {found}")
        if options.video:
            video = path / "evaluation.mp4"
            camera = Adapter(make_env(settings.env, "rgb_array"))
            with contextlib.closing(camera), _filming(camera, video) as shoot:
                list(play(trained.policy, camera, [first_seed], limit, shoot))
            console.say(f"Wrote the first episode to {video}")
        episodes = play(trained.policy, env, seeds, limit)
        quiet = not console.screen.is_terminal
        played = list(track(episodes, "", options.episodes, transient=True, disable=quiet))

    returns = [total for total, _ in played]
    if cut := sum(was_cut for _, was_cut in played):
        console.say(describe_cuts(cut, limit, "max_steps"))
    mean, std = statistics.fmean(returns), statistics.pstdev(returns)
    console.say(
        f"Mean {mean:.5g} ± {std:.3g} (standard deviation) over {len(returns)} episodes, "
        f"from {min(returns):.5g} to {max(returns):.5g}."
    )
    about = {"checkpoint": options.checkpoint, "step": trained.step, "seed": options.seed}
    result = {"mean": mean, "std": std, "episodes": len(returns), "cut": cut, "returns": returns}
    run_folder.write_json(path / "evaluation.json", about | result)
    console.say(f"Wrote {path / 'evaluation.json'}")
    return 0


@contextlib.contextmanager
def _filming(camera: Adapter, path: Path) -> Iterator[Callable[[], object]]:
    """Yields a function that adds the environment's present picture to the video."""
    import imageio.v2
    import imageio_ffmpeg  # noqa: F401  # Named here, so that its absence names the extra.

    rate = camera.env.metadata.get("render_fps", 30)
    with imageio.v2.get_writer(path, fps=rate, macro_block_size=2) as writer:
        yield lambda: writer.append_data(camera.env.render())
