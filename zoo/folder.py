"""The model folder: model.json, a tokenizer, weights.safetensors and a model card. Loading it runs no code."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from zoo import catalog
from zoo.alignment import Head
from zoo.errors import ZooError, unknown
from zoo.files import PathLike, read_text, write_atomically
from zoo.presets import preset_folders
from zoo.settings import decoding_of
from zoo.shortlist import Lexicon
from zoo.text.tokenizer import Tokenizer
from zoo.weights import Arrays, assign, from_eight_bits, named_weights, read_arrays, write_arrays

FORMAT = 1
DESCRIPTION, WEIGHTS, LEXICON, CARD = "model.json", "weights.safetensors", "lexicon.safetensors", "README.md"

TASKS = ("translate", "chat", "answer")
"""What a model can be trained for. An imported encoder that has learnt none of them has the task "encode"."""


@dataclass(frozen=True)
class TextModel:
    """A network with all that it needs to work on text."""

    architecture: str
    task: str
    network: keras.Model  # an `EncoderDecoder` or a `Reader`
    tokenizer: Any  # a `Tokenizer` or, for a reader, a `WordPiece`
    decoding: Any  # `Decoding` or, for a reader, `Answering`
    alignment_heads: Sequence[Head] = ()
    lexicon: Lexicon | None = None


def save(folder: Path, model: TextModel, weights: Arrays, card: str) -> None:
    """Write a model folder. The description goes last: a folder that has one is whole."""
    description = {
        "format": FORMAT,
        "architecture": model.architecture,
        "task": model.task,
        "settings": model.network.settings.model_dump(),
        "decoding": model.decoding.model_dump(),
        "alignment_heads": [head._asdict() for head in model.alignment_heads],
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_tokenizer(folder, model.tokenizer)
    if model.lexicon is not None:
        write_arrays(folder / LEXICON, model.lexicon._asdict())
    write_arrays(folder / WEIGHTS, weights)
    write_atomically(folder / CARD, card)
    write_atomically(folder / DESCRIPTION, json.dumps(description, indent=2, ensure_ascii=False) + "\n")


def restore(folder: PathLike, dtype: str = "float32") -> TextModel:
    """Read a model folder."""
    folder = Path(folder)
    description = _read_description(folder)
    network = catalog.build(description["architecture"], dtype=dtype, **description["settings"])
    assign(named_weights(network), from_eight_bits(read_arrays(folder / WEIGHTS)[0]), folder / WEIGHTS)
    tokenizer = read_tokenizer(folder)
    if len(tokenizer) != network.settings.vocabulary_size:
        raise ZooError(f"The tokenizer in {folder} is not the tokenizer of these weights. Copy the whole folder again.")
    decoding = decoding_of(description["task"])().updated(**description["decoding"])
    heads = [Head(**head) for head in description["alignment_heads"]]
    lexicon = Lexicon(**read_arrays(folder / LEXICON)[0]) if (folder / LEXICON).exists() else None
    return TextModel(description["architecture"], description["task"], network, tokenizer, decoding, heads, lexicon)


def write_tokenizer(folder: Path, tokenizer: Any) -> None:
    """Write the tokenizer of a model folder or a run."""
    for name, content in tokenizer.files.items():
        write_atomically(folder / name, content)


def read_tokenizer(folder: Path) -> Any:
    """Read what `write_tokenizer` wrote."""
    pieces, target = folder / "wordpiece.json", folder / Tokenizer.TARGET_FILE
    path = pieces if pieces.exists() else folder / Tokenizer.FILE
    try:
        if path == pieces:
            from zoo.text.wordpiece import WordPiece  # needs TensorFlow

            return WordPiece(**json.loads(path.read_bytes()))
        return Tokenizer(path.read_bytes(), target.read_bytes() if target.exists() else None)
    except (RuntimeError, ValueError, TypeError):
        raise ZooError(f"{path} is damaged. Copy it again, or train again.") from None


def _read_description(folder: Path) -> dict:
    path = folder / DESCRIPTION
    if not path.is_file():
        if str(folder) in catalog.names():
            raise ZooError(f"{folder} is an untrained architecture. Train it first: zoo train {folder} --out DIR ...")
        if not folder.exists() and len(folder.parts) == 1:
            raise unknown("preset or model folder", str(folder), preset_folders())
        raise ZooError(
            f"{folder} is not a model folder: it has no {DESCRIPTION}. Give the --out of a training run, or hf://owner/name."
        )
    try:
        description = json.loads(read_text(path))
        if description["format"] > FORMAT:
            raise ZooError(
                f"{folder} has format {description['format']}, and this attention-zoo reads up to {FORMAT}. Upgrade it."
            )
        return {key: description[key] for key in ("architecture", "task", "settings", "decoding", "alignment_heads")}
    except (ValueError, KeyError, TypeError) as error:
        raise ZooError(f"{path} is damaged ({error!r}). Copy it again, or train again.") from None
