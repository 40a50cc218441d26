"""Writing CSV files that spreadsheets read as they were meant."""

import csv
import io
from typing import Any

ENCODING = "utf-8-sig"
"""Excel needs the byte-order mark."""


def as_literal(cell: Any) -> Any:
    """A spreadsheet would run =A1 as a formula, and turn 1e5 or 2026-12-25 into a number."""
    is_text = isinstance(cell, str) and cell != ""
    if is_text and (not cell[0].isalpha() or cell.upper() in ("TRUE", "FALSE")):
        return f"'{cell}"
    return cell


def csv_bytes(lines: list[dict[str, Any]]) -> bytes:
    """A whole file, with the columns of its first line."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]))
    writer.writeheader()
    writer.writerows({key: as_literal(cell) for key, cell in line.items()} for line in lines)
    return text.getvalue().encode(ENCODING, "backslashreplace")
