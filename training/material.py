"""What a run needs of its data, whatever the task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import keras

from training.data.corpus import FileFormat
from training.schedule import Position
from training.task import Task
from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.folder import TextModel
from zoo.settings import Recipe
from zoo.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class DataChoice:
    """A named data set, files or both, as the user gave them."""

    data: str | None
    train: Sequence[PathLike]
    train_targets: Sequence[PathLike]
    valid: PathLike | None
    valid_target: PathLike | None
    form: FileFormat

    def __post_init__(self) -> None:
        if self.data is None and not self.train:
            raise ZooError("Give the training text: --data NAME or --train FILE.")
        if self.train_targets and len(self.train_targets) != len(self.train):
            raise ZooError("Each --train-target needs one --train, the file of its sources.")
        if self.valid_target and not self.valid:
            raise ZooError("--valid-target needs --valid, the file of sources.")


@dataclass(frozen=True)
class Setup:
    """All of a run but its data."""

    architecture: str
    task: str
    network: keras.Model
    tokenizer: Any
    base: TextModel | None  # the model that is being fine-tuned
    recipe: Recipe
    chosen_decoding: dict[str, Any]
    watch: Sequence[str]
    out: Path
    card: Callable[[Position], str]
    seeds: keras.random.SeedGenerator  # for chance in the loss, beyond the network's own


class Material(Protocol):
    """A task's data, read and split."""

    credit: str  # for the model card
    digests: tuple[str, str]  # of the training and the validation part

    def learn_tokenizer(self, size: int, exact: bool) -> Tokenizer:
        """Learn a vocabulary from the training part."""

    def task(self, setup: Setup) -> Task:
        """Show the data as it was read, and return what the trainer runs."""


def learn_vocabulary(
    texts: Sequence[str], size: int, exact: bool, sentences: int, words: Sequence[str] = ()
) -> Tokenizer:
    """Learn a vocabulary of `size`. Unless that is `exact`, few `sentences` get fewer tokens, which they can teach."""
    if not exact:
        spelling = 260 + len(set().union(*texts))  # markers, bytes and characters
        size = max(spelling + 256, min(size, spelling + sentences // 3))
    tokenizer = Tokenizer.learn(texts, size, words)
    if exact and len(tokenizer) < size:
        raise ZooError(f"This corpus cannot fill vocabulary_size={size}. Set it to {len(tokenizer)} or less.")
    return tokenizer
