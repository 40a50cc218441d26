"""The version of the user's own code, by which comparisons tell runs apart."""

import ast
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import xxhash

_UNVERSIONED = ("relive", "__main__")
"""A script's edits are mostly those of its settings, such as the seed."""
_VERSIONS: dict[int, tuple[object, list[tuple[Path, str]]]] = {}
"""Each module's sources as first seen, by the id of its spec: an edit waits for the next import."""


def code_version(modules: Iterable[str]) -> str:
    """A digest of the user's own among these modules and of their imports, apart from comments."""
    sources = sorted({text for _, text in _own_sources(modules)})
    return xxhash.xxh32_hexdigest(ascii(sources).encode()) if sources else ""


def own_files(modules: Iterable[str]) -> set[Path]:
    """The top-level files and packages that hold the same code."""
    return {top for top, _ in _own_sources(modules)}


def _own_sources(modules: Iterable[str]) -> Iterator[tuple[Path, str]]:
    for name in modules:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is None or not spec.has_location or name.partition(".")[0] in _UNVERSIONED:
            continue
        root = Path(spec.origin).parents[name.count(".") + (spec.parent == name)]
        if root.name not in ("site-packages", "dist-packages"):
            if id(spec) not in _VERSIONS:
                _VERSIONS[id(spec)] = spec, [*_sources(root, name.split("."), set())]
            yield from _VERSIONS[id(spec)][1]


def _sources(root: Path, parts: list[str], seen: set[Path]) -> Iterator[tuple[Path, str]]:
    """The code in `root` that importing a dotted name may run, with its top file or folder."""
    if parts[0] in _UNVERSIONED:
        return
    for end in range(1, len(parts) + 1):
        path = root.joinpath(*parts[:end])
        for file in {path / "__init__.py", path.with_suffix(".py")} - seen:
            seen.add(file)
            try:
                tree = ast.parse(file.read_bytes())
            except (OSError, SyntaxError):
                continue
            yield root / file.relative_to(root).parts[0], ast.unparse(tree)
            for node in ast.walk(tree):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    above = file.relative_to(root).parts[: -getattr(node, "level", 0)]
                    for alias in node.names:
                        name = f"{getattr(node, 'module', '') or ''}.{alias.name}".strip(".")
                        yield from _sources(root, [*above, *name.split(".")], seen)
