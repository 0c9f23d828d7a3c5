"""The trained models that ship with the package: the model folders beside this file. Imports no Keras."""

from pathlib import Path
from typing import NamedTuple

_HOME = Path(__file__).parent


class Preset(NamedTuple):
    """A trained model, summed up by the first paragraph of its card."""

    name: str
    folder: Path
    megabytes: float
    summary: str


def presets() -> dict[str, Preset]:
    """Return the presets by name."""
    return {name: _read(folder) for name, folder in preset_folders().items()}


def preset_folders() -> dict[str, Path]:
    """Return where each preset is, without reading any."""
    return {description.parent.name: description.parent for description in sorted(_HOME.glob("*/model.json"))}


def _read(folder: Path) -> Preset:
    _title, summary, *_ = (folder / "README.md").read_text("utf-8").split("\n\n")
    size = sum(file.stat().st_size for file in folder.iterdir())
    return Preset(folder.name, folder, round(size / 1e6, 1), " ".join(summary.split()))
