"""The task of translation and chat: learn to produce a target from a source."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from keras import ops

from training import metrics
from training.board import Board
from training.data.corpus import TestSet
from training.examples import Examples
from training.material import Setup
from training.monitor import Monitor
from training.objective import mean_loss, with_own_guesses
from training.schedule import Position
from zoo import folder, plots
from zoo.alignment import Aligner
from zoo.backend import Tensor
from zoo.batches import sized_for
from zoo.tokens import END
from zoo.weights import Arrays

_WATCHED = 6
_LONGEST_WATCHED = 32  # tokens
_GRADIENT_FLOW_EXAMPLES = 32
_ALIGNMENT_EXAMPLES = 300


class Translation:
    """Trains on `examples`, and saves the model that does best on `valid`."""

    metric = "bleu"
    arrays_in_batch = 2

    def __init__(self, model: folder.TextModel, examples: Examples, valid: TestSet, setup: Setup) -> None:
        self.model, self.network, self.recipe = model, model.network, setup.recipe
        self.examples = examples
        self.batches = sized_for([examples.sources, examples.targets], examples.forward, self.recipe.batch_tokens)
        self.out, self.card, self.seeds = setup.out, setup.card, setup.seeds
        self.random_state = [*self.network.non_trainable_variables, self.seeds.state]

        self.monitor = Monitor(model)
        self.aligner = Aligner(model.network, model.tokenizer)
        self.scorers = metrics.scorers(valid.references)
        self.valid_sources = self._encode(valid.sources)
        self.valid_targets = self._cut(model.tokenizer.target.encode([each[0] for each in valid.references]))
        self.references = {source: each[0] for source, each in zip(valid.sources, valid.references, strict=True)}
        self.watched = list(setup.watch) or [valid.sources[index] for index in _readable(self.valid_sources)]

    def plan(self, epoch: int, progress: float) -> list[np.ndarray]:
        random = np.random.default_rng([self.recipe.seed, epoch])
        return self.batches.plan(self.examples.drawn(random, progress < self.recipe.both_directions), random)

    def batch(self, examples: np.ndarray) -> tuple[Sequence[np.ndarray], int]:
        return self.batches.arrays(examples), int(self.examples.targets.lengths[examples].sum())

    def loss(self, batch: Sequence[Tensor], progress: Tensor) -> Tensor:
        recipe = self.recipe
        source, target = (ops.concatenate([side, side]) if recipe.r_drop else side for side in batch)
        encoded, previous = self.network.encode(source, training=True), None
        if recipe.scheduled_sampling:
            previous = with_own_guesses(self.network, encoded, target, recipe.scheduled_sampling * progress, self.seeds)
        return mean_loss(self.network, encoded, target, recipe.label_smoothing, previous, True, recipe.r_drop)

    def validate(self) -> dict[str, float]:
        outputs = [self.model.tokenizer.decode(tokens) for tokens in self.monitor.greedy(self.valid_sources)]
        loss = self.monitor.loss(self.valid_sources, self.valid_targets)
        return metrics.scores(self.scorers, outputs) | {"loss": loss}

    def show(self, board: Board, step: int, pictures: bool) -> None:
        sources = self._encode(self.watched)
        examples = list(self.monitor.attention(sources, self.monitor.greedy(sources)))
        rows = [
            (text, maps.text, self.references.get(text, "")) for text, maps in zip(self.watched, examples, strict=True)
        ]
        board.table(step, "samples", [("Source", "Output", "Reference"), *rows])
        for number, (text, maps) in enumerate(zip(self.watched, examples, strict=True), 1):
            if maps.weights:
                board.attention(step, number, text, maps)
        if not pictures:
            return

        for kind, weights in examples[0].weights.items():
            board.picture(step, f"attention_by_head/{kind}", plots.attention_grid(weights, *examples[0].axes(kind)))
        for number, maps in enumerate(examples[:3], 1):
            if "cross_attention" in maps.weights:
                board.picture(step, f"attention/example_{number}", plots.mean_cross_attention(maps))

        longest = np.argsort([-len(source) for source in self.valid_sources], kind="stable")[:_GRADIENT_FLOW_EXAMPLES]
        norms = self.monitor.gradient_flow(*([side[i] for i in longest] for side in self._valid_sides))
        line = {"gradient": (range(1, len(norms) + 1), norms.tolist())}
        board.picture(step, "gradient_flow", plots.line_chart(line, "source position", "gradient norm"))

    def save(self, weights: Arrays, position: Position) -> None:
        heads = []
        if "cross_attention" in self.network.attention_kinds:
            heads = self.aligner.choose_heads(*(side[:_ALIGNMENT_EXAMPLES] for side in self._valid_sides))
        folder.save(self.out, replace(self.model, alignment_heads=heads), weights, self.card(position))

    @property
    def _valid_sides(self) -> tuple[list[list[int]], list[list[int]]]:
        return self.valid_sources, self.valid_targets

    def _encode(self, sources: Sequence[str]) -> list[list[int]]:
        return self._cut(self.model.tokenizer.encode([f"{self.model.decoding.prefix} {text}" for text in sources]))

    def _cut(self, sequences: list[list[int]]) -> list[list[int]]:
        return [[*tokens[:-1][: self.recipe.max_training_length - 1], END] for tokens in sequences]


def _readable(sources: Sequence[Sequence[int]]) -> list[int]:
    """Choose the first few examples whose maps are small enough to read, or else the shortest."""
    return sorted(range(len(sources)), key=lambda index: max(len(sources[index]), _LONGEST_WATCHED))[:_WATCHED]
