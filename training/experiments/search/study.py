"""Optuna's two decisions: what to try next, and whether a trial is worth finishing.

Each is made in a new study, which is told the outcomes so far. So processes and nodes share no
database, and a search that was stopped goes on as it would have.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from ...evaluation.validation import Evaluation
from .outcomes import Outcome, read_outcome
from .space import Point, Space, rounded

RANDOM_TRIALS = 8
_TRIALS_BEFORE_PRUNING = 4

optuna.logging.set_verbosity(optuna.logging.WARNING)


def propose(space: Space, past: Iterable[tuple[Point, Outcome]], seed: int) -> Point:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=seed, multivariate=True, constant_liar=True
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_as_trial(outcome, space, point) for point, outcome in past)
    return rounded(space, study.ask(space).params)


@dataclass
class Pruner:
    """A trial's callback. It stops one whose best score is below the finished trials' median."""

    trials: Path
    steps: int
    finished: dict[Path, FrozenTrial] = field(default_factory=dict)

    def __call__(self, evaluation: Evaluation) -> bool:
        if evaluation.step >= self.steps:
            return False
        for folder in set(self.trials.iterdir()) - self.finished.keys():
            if folder.is_dir() and (outcome := read_outcome(folder)).state == "finished":
                self.finished[folder] = _as_trial(outcome, {}, {})
        pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, self.steps // 3)
        study = optuna.create_study(direction="maximize", pruner=pruner)
        study.add_trials(self.finished.values())
        (trial := study.ask()).report(evaluation.best, evaluation.step)
        return trial.should_prune()


def _as_trial(outcome: Outcome, space: Space, point: Point) -> FrozenTrial:
    # The sampler would ignore a failure, and try its like again. It ranks this below all others.
    states = {"finished": TrialState.COMPLETE, "unfinished": TrialState.RUNNING}
    return create_trial(
        state=states.get(outcome.state, TrialState.PRUNED),
        value=outcome.score if outcome.state == "finished" else None,
        params=point,
        distributions=space,
        intermediate_values=outcome.curve,
    )
