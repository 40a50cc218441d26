"""Finding the runs that an earlier sweep left in a folder, by their settings."""

import contextlib
import functools
from collections.abc import Collection
from pathlib import Path

from ....common.errors import UsageError
from ...checkpoints import run_folder
from ...checkpoints.same_run import (
    continued,
    disagreements,
    first_keys,
    inherited_groups,
    named_keys,
)
from ...plan import settings_for
from ...settings.request import Request
from ...settings.schema import Settings, differences


class EarlierRuns:
    def __init__(self, home: Path) -> None:
        self.saved: dict[str, tuple[Settings, set[str]]] = {}
        """By folder name: its settings, and the keys that its first command named."""
        for file in sorted(home.glob(f"*/{run_folder.CONFIG}")):
            with contextlib.suppress(UsageError):  # It matters only if a run needs its name.
                settings = run_folder.read_settings(file.parent)
                self.saved[file.parent.name] = settings, first_keys(file.parent, settings)

    def find(
        self, request: Request, swept: Collection[str], name: str | None, today: Settings | None
    ) -> tuple[str, Settings] | None:
        """The folder that `request` repeats, and the settings with which it goes on.

        `name` and `today` are what a new run would get, unless today's defaults refuse it.
        """
        named = named_keys(request)

        @functools.cache
        def ask(*groups: tuple[str, str]) -> Settings | None:
            chosen = dict(groups) | request.groups
            if today and all(today.choices[g] == chosen[g] for g in chosen.keys() - request.groups):
                return today
            with contextlib.suppress(UsageError):
                return settings_for(request, dict(groups))
            return None

        def repeat(folder: str) -> Settings | None:
            saved, first = self.saved[folder]
            if today is not None and today.seed != saved.seed:
                return None
            asked = ask(*inherited_groups(saved, first).items())
            if asked is None or disagreements(saved, asked, request, first | named | {"seed"}):
                return None
            return continued(saved, asked, first | named)

        if name is not None and name in self.saved and (settings := repeat(name)):
            return name, settings
        found = {
            folder: (settings, changed)
            for folder, (saved, _) in self.saved.items()
            if (settings := repeat(folder))
            and not (changed := differences(saved, settings).keys() - {"launch_folder"}) & {*swept}
        }
        # Of several that differ only in `steps` or the like, none is the one to extend.
        fitting = [f for f, (_, changed) in found.items() if len(found) == 1 or not changed]
        return (fitting[0], found[fitting[0]][0]) if fitting else None
