"""Where a report's files go."""

import os
from pathlib import Path

from ..monitor.console import Console
from ..saving import run_folder


def writable(folder: Path, console: Console) -> Path:
    """`folder`, or a new one under `outputs/` if it is someone else's or on a read-only disk."""
    if os.access(folder, os.W_OK):
        return folder
    console.say(f"{folder} is read-only, so the report's files go elsewhere.")
    return run_folder.make_folder("report", folder.resolve().name[:100])
