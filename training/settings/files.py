"""Reading a user's YAML files: `config=` and `domains=`."""

import io
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ...common.errors import UsageError
from . import catalog
from .overrides import plain
from .upgrade import upgrade


def read_config(path: Path) -> dict[str, Any]:
    """A run's own settings, which have `choices`, upgraded. Otherwise the file's nested keys."""
    found = _read("config", path)
    if "choices" in found:
        return dict(upgrade(found))
    defaults, chosen = found.pop("defaults", None) or [], {}
    for entry in defaults if isinstance(defaults, list) else [defaults]:
        if entry in ("_self_", "train"):  # The file always lies on top of configs/train.yaml.
            continue
        named = entry.items() if isinstance(entry, dict) else [("", entry)]
        for key, name in named:
            group = str(key).removeprefix("override ").lstrip("/")
            if group not in (*catalog.GROUPS, "hydra/launcher", "hydra/sweeper"):
                raise UsageError(
                    f"config={path}: defaults can only make choices, such as agent: td3, "
                    f"and not {entry}"
                )
            chosen[group if "/" in group else f"{group}.name"] = name
    return chosen | found


def read_domains(path: Path) -> dict[str, Any]:
    """A file like those in `configs/domains`."""
    found = _read("domains", path)
    if not isinstance(found.get("domains"), dict):
        raise UsageError(
            f"domains={path} has no domains: section. See configs/domains/gravities.yaml"
        )
    return {key: value for key, value in found.items() if key != "defaults"}


def _read(key: str, path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()  # YAML's reader tells UTF-8 from UTF-16.
        found = yaml.safe_load(data)
        if not isinstance(found, dict):
            raise UsageError(f"{key}={path} holds no settings. Write a line of key: value for each")
        # OmegaConf reads 3e-4 as a number and refuses repeated keys. A run's own file is plain.
        return found if "choices" in found else plain(OmegaConf.load(io.BytesIO(data)))
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UsageError(f"{key}={path}: {' '.join(str(error).split())}") from error
