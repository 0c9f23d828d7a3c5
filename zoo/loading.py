"""`zoo.load`: a preset, a model folder or a pretrained checkpoint, ready to run in this process."""

import dataclasses
from pathlib import Path
from typing import Any

from zoo import backend, folder, importers
from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.importers.checkpoint import CONFIG, HUB
from zoo.local_model import LocalModel
from zoo.presets import preset_folders
from zoo.settings import Fast, distribute


def is_model(model: PathLike) -> bool:
    """Tell whether that names a preset, a model folder, a checkpoint folder or a checkpoint on the hub."""
    return str(model).startswith(HUB) or _holds_model(located(model))


def _holds_model(path: PathLike) -> bool:
    return any(Path(path, name).is_file() for name in (folder.DESCRIPTION, CONFIG))


def located(model: PathLike) -> PathLike:
    """A preset's name stands for its folder, unless a model of the user's own is at that path."""
    return preset_folders().get(model, model) if isinstance(model, str) and not _holds_model(model) else model


def open_model(model: PathLike, prefix: str = "", dtype: str = "float32") -> folder.TextModel:
    """Read a preset or model folder, or convert `hf://owner/name` or a checkpoint folder for use with `prefix`."""
    model = located(model)
    if is_model(model) and not Path(model, folder.DESCRIPTION).exists():
        return importers.convert(str(model), prefix, dtype)
    return folder.restore(model, dtype)


def load(model: PathLike, fast: bool = False, **settings: Any) -> LocalModel:
    """Load a model. Keywords override how it decodes: `beam=1`, `n_best=3`, `temperature=0.8`, ...

    `fast` chooses the compiled, reduced-precision engine, whose own settings are keywords too.
    """
    opened = open_model(model, str(settings.get("prefix", "")))
    if opened.task == "encode":
        raise ZooError(
            f"{model} has not learnt to answer. Fine-tune it first: zoo train {model} --data squad --out DIR"
        )
    decoding, engine = distribute(settings, type(opened.decoding), Fast)
    if engine and not fast:
        raise ZooError(f"{min(engine)} is a setting of the fast engine. Give --fast too.")
    opened = dataclasses.replace(opened, decoding=opened.decoding.updated(**decoding))
    if fast and opened.task == "answer" and backend.device()[1]:  # a reader has no search to compile
        opened = dataclasses.replace(opened, network=open_model(model, dtype="bfloat16").network)
    return LocalModel(opened, Fast().updated(**engine) if fast else None)
