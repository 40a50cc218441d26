"""LaTeX tables that need no package, and in which users' text stays text."""

import re
from collections.abc import Sequence

_GREEK = (
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda",
    "mu", "nu", "xi", "", "pi", "rho", "varsigma", "sigma", "tau", "upsilon", "phi", "chi", "psi",
    "omega",
)  # fmt: skip
"""In Unicode's order. pdfLaTeX reads accented Latin letters, but not these."""
_NAMED = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless",
    ">": "textgreater", "|": "textbar", "'": "textquotesingle", "`": "textasciigrave",
}  # fmt: skip
_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    | {char: f"\\{name}{{}}" for char, name in _NAMED.items()}
    | {chr(code): f"\\ensuremath{{\\{name}}}" for code, name in enumerate(_GREEK, 0x3B1) if name}
    | {char: f"{{{char}}}" for char in "-,[*"}  # Ligatures, and the options of the \\ before.
    | {'"': r"\texttt{\char34}"}
)
_COLUMN = r"@{\enspace}c"
_RULES = "".join(f"\\providecommand{{\\{x}rule}}{{\\hline}}\n" for x in ("top", "mid", "bottom"))
"""The booktabs package has finer ones."""


def escape(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text).translate(_ESCAPES)


def tabular(titles: Sequence[str], sections: dict[str, list[list[str]]]) -> str:
    """A table with a heading for each section. A row is a name, then each `value [low, high]`."""
    lines = [f"\\begin{{tabular}}{{@{{}}l{_COLUMN * (len(titles) - 1)}@{{}}}}", r"\toprule"]
    lines.append(_line([*map(escape, titles)]))
    for heading, rows in sections.items():
        cell = f"\\multicolumn{{{len(titles)}}}{{@{{}}l}}{{\\textit{{{escape(heading)}}}}}"
        lines += [r"\midrule", _line([cell])]
        lines += [_line([_name(name), *map(_estimate, cells)]) for name, *cells in rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def document(*tables: str) -> bytes:
    """A file for `\\input`."""
    return (_RULES + "\n\\medskip\n".join(f"\\noindent\n{table}" for table in tables)).encode()


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _name(text: str) -> str:
    """A long name is wrapped, so that the table fits a column."""
    wrapped = rf"\parbox[t]{{7.5em}}{{\raggedright {escape(text)}\strut}}"
    return wrapped if len(text) > 16 else escape(text)


def _estimate(text: str) -> str:
    value, bracket, interval = re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", text).partition(
        " ["
    )
    return f"${value}$" * bool(value) + f" {{\\tiny $[{interval}$}}" * bool(bracket)
