"""The evaluate command."""

from collections.abc import Sequence

from ..logs.console import Console
from ..reports import LITERAL, report
from ..settings.overrides import read_change, split


def evaluate(arguments: Sequence[str]) -> int:
    literal, words = split(arguments, LITERAL)
    given = {key: value for key, value in literal.items() if value is not None}
    report(given, [read_change(word) for word in words], Console())
    return 0
