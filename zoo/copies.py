"""New model folders from old models: `zoo.import_model` and `zoo.shrink`."""

import dataclasses
from pathlib import Path
from typing import Any

from zoo import folder, importers
from zoo.errors import ZooError
from zoo.files import PathLike, read_text
from zoo.loading import located
from zoo.weights import to_eight_bits, values_of


def import_model(checkpoint: PathLike, out: PathLike, **decoding: Any) -> Path:
    """Write `hf://owner/name`, or a checkpoint folder, as an ordinary model folder. Keywords are as in `zoo.load`."""
    out = _empty_folder(out)
    model = importers.convert(str(checkpoint), str(decoding.get("prefix", "")))
    model = dataclasses.replace(model, decoding=model.decoding.updated(**decoding))
    card = (
        f"# {model.architecture}\n\nImported from `{checkpoint}`, with {model.network.count_params():,} parameters.\n"
        "Its own model card tells what it learnt from, and its licence still applies.\n"
    )
    folder.save(out, model, values_of(model.network), card)
    return out


def shrink(model: PathLike, out: PathLike, **decoding: Any) -> Path:
    """Copy a model folder with its matrices in int8, a quarter of the size. Keywords become its decoding."""
    out, source = _empty_folder(out), located(model)
    opened = folder.restore(source)
    lexicon = opened.lexicon.shrunk() if opened.lexicon else None
    small = dataclasses.replace(opened, decoding=opened.decoding.updated(**decoding), lexicon=lexicon)
    card = read_text(Path(source, folder.CARD)) + "\nThese weights have since been rounded to int8.\n"
    folder.save(out, small, to_eight_bits(values_of(opened.network)), card)
    return out


def _empty_folder(path: PathLike) -> Path:
    if Path(path).exists() and any(Path(path).iterdir()):
        raise ZooError(f"{path} holds other files. Choose a new or empty folder for --out.")
    return Path(path)
