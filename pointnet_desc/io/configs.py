"""YAML configs. One may name another as its `base`, and then holds only what differs."""

from pathlib import Path
from typing import Any

import yaml

from pointnet_desc.core.errors import InputError
from pointnet_desc.io.files import read_bytes, write_text
from pointnet_desc.io.shipped import shipped_configs


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML readers otherwise resolve by dropping the first value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]} stands twice")
        return super().construct_mapping(node, deep)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: _merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | nested


def read_config(name_or_path: str | Path, _children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The values of a shipped config or of a file, with those of its bases filled in."""
    shipped = shipped_configs()
    folder = _children[-1].parent if _children else Path()
    path = shipped.get(str(name_or_path), folder / name_or_path).resolve()
    if not path.is_file():
        raise InputError(f"config {name_or_path}: no such file, and not one of {', '.join(shipped)}")
    if path in _children:
        raise InputError(f"config {name_or_path}: it is its own base")
    try:
        values = yaml.load(read_bytes(path), _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"config {name_or_path}: not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"config {name_or_path}: expected keys and values, such as 'base: thermal'")
    base = values.pop("base", None)
    return values if base is None else _merged(read_config(str(base), (*_children, path)), values)


def write_config(path: Path, values: dict[str, Any]) -> None:
    write_text(path, yaml.safe_dump(values, sort_keys=False, default_flow_style=None))
