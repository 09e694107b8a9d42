"""The configs and weights that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent  # A wheel, or a checkout.


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / "configs").glob("*.yaml"))}


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / "checkpoints").glob("*.safetensors"))}
