"""A run's progress goes from 0 to 1, by epochs or by the clock. The learning rate and validations follow it."""

import math
import time
from dataclasses import dataclass, field

from zoo.settings import Recipe

_MOST_VALIDATING = 0.2  # the share of a timed run
_EXIT_SECONDS = 2


@dataclass
class Position:
    """Where a run stands. A checkpoint keeps all of it."""

    step: int = 0
    epoch: int = 0
    batch: int = 0  # within the epoch
    progress: float = 0.0
    epoch_began: float = 0.0  # at this progress
    seconds: float = 0.0
    target_tokens: int = 0
    validations: int = 0
    validations_without_gain: int = 0
    lowest_loss: float | None = None
    best: dict[str, float] = field(default_factory=dict)


def learning_rate(recipe: Recipe, progress: float, step: int) -> float:
    """A linear rise, then a cosine fall to zero. The rise takes at least ten steps, however short the run."""
    rise = min(1.0, step / 10, max(progress / recipe.warmup, 0.01) if recipe.warmup else 1.0)
    fall = max(0.0, progress - recipe.warmup) / (1 - recipe.warmup)
    return recipe.learning_rate * rise * (1 + math.cos(math.pi * fall)) / 2


class Schedule:
    """Moves a `Position` on. With `minutes`, the run ends that long after `started`, validations included."""

    def __init__(self, recipe: Recipe, minutes: float | None, position: Position, started: float) -> None:
        self.recipe = recipe
        self.minutes = minutes
        self.position = position
        self._origin = started - position.seconds
        self._validation_seconds = 0.0  # of the latest
        self._seconds_validating = 0.0  # of all
        self._first_step = position.step + 1  # of this process. Its time goes into compiling, which is no progress

    def stepped(self, batches_in_epoch: int, step_seconds: float) -> None:
        """Record one training step."""
        position = self.position
        position.step += 1
        position.batch += 1
        position.seconds = time.monotonic() - self._origin
        if self.minutes is None:
            position.progress = (position.epoch + position.batch / batches_in_epoch) / self.recipe.epochs
        else:
            # Spread the progress that remains over the time that remains for training.
            left = self.minutes * 60 - position.seconds
            before_the_last = (self.recipe.validations - position.validations - 1) * self._validation_seconds
            left -= min(before_the_last, _MOST_VALIDATING * left) + 1.5 * self._validation_seconds + _EXIT_SECONDS
            trained = 0 if position.step == self._first_step else step_seconds
            share = trained / (trained + left) if left > 0 else 1
            position.progress = 1.0 if share == 1 else position.progress + (1 - position.progress) * share
        if position.batch == batches_in_epoch:
            position.epoch, position.batch, position.epoch_began = position.epoch + 1, 0, position.progress

    @property
    def validation_due(self) -> bool:
        """Whether progress has passed the next of the evenly spread validations, and there is time for it."""
        if self.minutes is not None and self.position.progress < 1:
            crowded = self._seconds_validating > _MOST_VALIDATING * self.position.seconds
            if crowded or self.seconds_left < 3.5 * self._validation_seconds:  # or the last one would follow at once
                return False
        return self._validations_passed > self.position.validations

    def validated(self, seconds: float) -> None:
        """Record a validation, whose duration predicts the later ones'."""
        self.position.validations = self._validations_passed
        self.position.seconds = time.monotonic() - self._origin
        self._validation_seconds = seconds
        self._seconds_validating += seconds

    @property
    def seconds_left(self) -> float:
        """How long the run still takes: known with `minutes`, and otherwise extrapolated."""
        if self.minutes is not None:
            return max(0.0, self.minutes * 60 - self.position.seconds)
        return self.position.seconds * (1 - self.position.progress) / max(self.position.progress, 1e-9)

    @property
    def _validations_passed(self) -> int:
        return int(self.position.progress * self.recipe.validations + 1e-9)
