"""In a checkout, makes the folders beside this file importable as `relive.memory` and so on."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

__path__ = [str(Path(__file__).parent)]
_OURS = {path.stem for path in Path(__file__).parent.iterdir()} - {"relive"}


class _UsersFirst:
    """A checkout is on `sys.path`, where its folders would hide a user's own `memory.py`."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        if path is not None or name not in _OURS:
            return None
        others = [entry for entry in sys.path if not Path(entry, "relive.py").is_file()]
        return PathFinder.find_spec(name, others)


sys.meta_path.insert(sys.meta_path.index(PathFinder), _UsersFirst)
