"""`serving.export`: write a SavedModel, check it against the model, and publish it as the next version."""

import re
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from serving import repository, saved_model
from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.interface import Inputs
from zoo.loading import load
from zoo.local_model import LocalModel
from zoo.tokens import WORD_MARK

_OLDEST_SERVER = "2.20"


def export(model: PathLike, to: PathLike, name: str | None = None, fast: bool = False, **decoding: Any) -> Path:
    """Publish a model folder as `to`/`name`/<next version>, and return that path.

    `name` defaults to the folder's. Keywords fix how the export decodes, as in `zoo.load`. A `fast` export is
    for the TF Serving that the keyword `target` names, by default the oldest that is supported.
    """
    to, name = Path(to), repository.check_name(_name_of(model) if name is None else name)
    loaded = load(model, fast, **({"target": _OLDEST_SERVER} if fast else {}) | decoding)
    samples = _samples(loaded)
    to.mkdir(parents=True, exist_ok=True)
    repository.read_config(to)  # a broken one stops the export before anything is published

    # A server loads any numbered folder at once, whole or not, so the export gets its number last.
    with tempfile.TemporaryDirectory(prefix=".export-", dir=to) as staging:
        draft = Path(staging, "draft")
        saved_model.write(loaded, draft, samples)
        _check(saved_model.SavedModel(draft, warm=False), loaded, samples)
        with FileLock(to / ".lock"):
            (to / name).mkdir(exist_ok=True)
            published = draft.rename(to / name / str(max(repository.versions(to / name), default=0) + 1))
            repository.update_config(to, name)
    return published


def requirements(target: str | None = None) -> str:
    """Say what the server of a fast export needs."""
    target = target or _OLDEST_SERVER
    server, device = (
        ("the GPU image of TF Serving", "gpu") if target == "gpu" else (f"TF Serving {target} or later", "cpu")
    )
    return (
        f"This export is for {server}, started with --xla_{device}_compilation_enabled=true. `zoo serve` needs no flag."
    )


def _name_of(model: PathLike) -> str:
    """The folder's name or the hub's, with a hyphen for whatever a served name cannot hold."""
    return re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", Path(model).resolve().name)).strip("-.")


def _samples(loaded: LocalModel) -> Inputs:
    """Text in the model's own languages, made of its commonest tokens, and the cases that take other paths."""
    learnt = loaded.pipeline.pieces[260:]  # after the markers and bytes
    own = ["".join(learnt[start : start + 8]).replace(WORD_MARK, " ") for start in (0, 40)]
    texts = [text.encode() for text in (*own, "A dog runs. 강아지가 뛴다.", "***", "")]
    return {"question": texts[:1] * len(texts), "context": texts} if loaded.reads else {"text": texts}


def _check(exported: saved_model.SavedModel, loaded: LocalModel, samples: Inputs) -> None:
    decoding, arrays = loaded.model.decoding, {name: np.array(texts, object) for name, texts in samples.items()}
    is_random = not loaded.reads and decoding.temperature and decoding.sampling_seed is None
    for signature in ["embed"] if is_random else loaded.pipeline.signatures:
        (expected,) = loaded.run(signature, samples)
        for name, found in exported.run(signature, arrays).items():
            close = found.dtype.kind == "f" and found.shape == expected[name].shape
            if not (np.allclose(found, expected[name], atol=1e-3) if close else np.array_equal(found, expected[name])):
                raise ZooError(
                    f"The export's {name} ({signature}) differs from the model's own. Nothing was published."
                )
