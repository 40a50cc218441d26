"""In a checkout, makes the folders beside this file importable as `relive.memory` and so on."""

from pathlib import Path

__path__ = [str(Path(__file__).parent)]
