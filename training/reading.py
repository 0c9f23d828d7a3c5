"""The task of reading: learn to point at the answer in a window of the passage, or at START where there is none."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from training.answer_scores import answer_scores
from training.board import Board
from training.data.questions import Question
from training.material import Setup
from training.schedule import Position
from zoo import backend, folder, plots, spans
from zoo.backend import Tensor
from zoo.batches import Batches, Sequences, sized_for
from zoo.maps import AttentionMaps
from zoo.text.tokenizer import Located
from zoo.tokens import END, START
from zoo.weights import Arrays

_WATCHED = 4
_DISTRACTORS = 0.08  # questions that are also asked of another passage, to learn that most windows hold no answer


class Window(NamedTuple):
    """One example."""

    question: int  # its number
    asked: list[int]  # the question's tokens
    passage: Located  # all of it
    begin: int
    length: int
    answer: tuple[int, int]  # the places of its first and last token in `tokens`, or (0, 0)

    @property
    def tokens(self) -> list[int]:
        """What the network reads of the passage."""
        return [START, *self.passage.ids[self.begin : self.begin + self.length], END]


class Reading:
    """Trains on `questions`, and saves the model that does best on `valid`."""

    metric = "f1"
    arrays_in_batch = 3

    def __init__(
        self, model: folder.TextModel, questions: Sequence[Question], valid: Sequence[Question], setup: Setup
    ) -> None:
        self.recipe = recipe = setup.recipe
        self.model, self.network = model, model.network
        self.valid, self.out, self.card = valid, setup.out, setup.card
        self.random_state = self.network.non_trainable_variables
        windows = self._windows([*questions, *_distractors(questions, recipe.seed)])
        self.answers = np.array([each.answer for each in windows], "int32")
        self.batches = sized_for(_sides(windows), np.arange(len(windows)), recipe.batch_tokens)
        self.valid_windows = self._windows(valid)
        self.valid_batches = Batches(_sides(self.valid_windows), recipe.batch_tokens)
        self._predict = backend.compiled(self._loss_and_spans, self.network.weights)
        self._maps = backend.compiled(self.network.attention_maps, self.network.weights)

    def plan(self, epoch: int, progress: float) -> list[np.ndarray]:
        return self.batches.plan(np.arange(len(self.answers)), np.random.default_rng([self.recipe.seed, epoch]))

    def batch(self, examples: np.ndarray) -> tuple[Sequence[np.ndarray], int]:
        arrays = self._arrays(self.batches, examples, self.answers[examples])
        return arrays, int(self.batches.sides[1].lengths[examples].sum())

    def loss(self, batch: Sequence[Tensor], progress: Tensor) -> Tensor:
        question, passage, answers = batch
        losses = _losses(self.network((question, passage), training=True), answers)
        real = ops.cast(ops.equal(passage[:, 0], START), "float32")
        return ops.sum(losses * real) / ops.sum(real)

    def validate(self) -> dict[str, float]:
        windows, total = self.valid_windows, 0.0
        best, none = [(-np.inf, "")] * len(self.valid), np.zeros(len(self.valid))
        plan, answers = self.valid_batches.plan(np.arange(len(windows))), np.array([x.answer for x in windows], "int32")
        batches = [self._arrays(self.valid_batches, rows, answers[rows]) for rows in plan]
        for rows, (losses, found) in zip(plan, backend.side_by_side(self._predict, batches), strict=True):
            total += losses[: len(rows)].sum()
            for row, first, last, score, no_answer in zip(rows, *found, strict=False):
                number = windows[row].question
                best[number] = max(best[number], (score[0], self._text(windows[row], first[0], last[0])))
                none[number] = min(none[number], no_answer)
        declines = self.model.decoding.no_answer
        texts = ["" if declines and bar > score else text for (score, text), bar in zip(best, none, strict=True)]
        return answer_scores(self.valid, texts) | {"loss": float(total / len(windows))}

    def show(self, board: Board, step: int, pictures: bool) -> None:
        by_passage = {id(each.passage): each for each in self.valid_windows if any(each.answer)}
        rows = [("Question", "Answer", "Reference")]
        for number, window in enumerate(
            sorted(by_passage.values(), key=lambda each: max(each.length, 64))[:_WATCHED], 1
        ):
            question, maps = self.valid[window.question], self._attention(window)
            rows.append((question.question, maps.text, question.answers[0]))
            board.attention(step, number, question.question, maps)
            for kind, weights in maps.weights.items() if pictures and number == 1 else ():
                mean = weights.mean(axis=(0, 1), keepdims=True)
                board.picture(step, f"attention/{kind}", plots.attention_grid(mean, *maps.axes(kind)))
        board.table(step, "samples", rows)

    def save(self, weights: Arrays, position: Position) -> None:
        folder.save(self.out, self.model, weights, self.card(position))

    def _windows(self, questions: Sequence[Question]) -> list[Window]:
        tokenizer, settings = self.model.tokenizer, self.model.decoding
        contexts = list(dict.fromkeys(each.context for each in questions))
        passages = dict(zip(contexts, tokenizer.locate(contexts), strict=True))
        asked = tokenizer.locate([each.question for each in questions])
        lengths = np.array([len(passages[each.context].ids) for each in questions], "int32")
        windows = []
        for number, begin, length in zip(
            *(np.asarray(x).tolist() for x in spans.windows(lengths, settings)), strict=True
        ):
            question, passage, answer = questions[number], passages[questions[number].context], (0, 0)
            if question.answers:
                text = question.answers[0]
                first = bisect_right(passage.ends, question.start + len(text) - len(text.lstrip())) - begin
                last = bisect_left(passage.starts, question.start + len(text.rstrip())) - 1 - begin
                answer = (first + 1, last + 1) if 0 <= first <= last < length else (0, 0)
            tokens = [*asked[number].ids[: settings.max_question_length], END]
            windows.append(Window(number, tokens, passage, begin, length, answer))
        return windows

    def _arrays(self, batches: Batches, rows: np.ndarray, answers: np.ndarray) -> list[np.ndarray]:
        question, passage = batches.arrays(rows)
        answers = np.pad(answers, ((0, len(passage) - len(rows)), (0, 0)))
        return [question[:, : self.model.decoding.max_question_length + 1], passage, answers]

    def _loss_and_spans(self, question: Tensor, passage: Tensor, answers: Tensor) -> tuple[Tensor, spans.Spans]:
        log_probabilities = self.network((question, passage))
        return _losses(log_probabilities, answers), spans.best_spans(
            log_probabilities, passage > END, self.model.decoding
        )

    def _text(self, window: Window, first: int, last: int) -> str:
        first, last = np.clip([first, last], 0, window.length - 1) + window.begin
        return self.valid[window.question].context[window.passage.starts[first] : window.passage.ends[last]].strip()

    def _attention(self, window: Window) -> AttentionMaps:
        lengths = self.model.decoding.max_question_length + 1, -(-len(window.tokens) // 128) * 128  # few shapes
        question, passage = (side.padded(np.array([0]), n) for side, n in zip(_sides([window]), lengths, strict=True))
        found = self._predict(question, passage, np.zeros((1, 2), "int32"))[1]
        return AttentionMaps(
            self.valid[window.question].question,
            self._text(window, found.first[0, 0], found.last[0, 0]),
            self.model.tokenizer.pieces(window.asked),
            self.model.tokenizer.pieces(window.tokens),
            {kind: weights[0] for kind, weights in self._maps(question, passage).items()},
        )


def _losses(log_probabilities: Tensor, answers: Tensor) -> Tensor:
    """-(log p(start) + log p(end)) / 2 of each row."""
    return -ops.sum(log_probabilities * ops.one_hot(answers, ops.shape(log_probabilities)[2]), axis=(1, 2)) / 2


def _sides(windows: Sequence[Window]) -> list[Sequences]:
    return [Sequences.of([each.asked for each in windows]), Sequences.of([each.tokens for each in windows])]


def _distractors(questions: Sequence[Question], seed: int) -> list[Question]:
    pairs = np.random.default_rng(seed).integers(len(questions), size=(int(_DISTRACTORS * len(questions)), 2))
    return [
        Question("", questions[one].question, questions[other].context, (), 0)
        for one, other in pairs
        if not any(answer in questions[other].context for answer in questions[one].answers)
    ]
