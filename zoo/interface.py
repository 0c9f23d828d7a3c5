"""How a model is called, whether it runs in this process or on a server. Imports neither TensorFlow nor Keras."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self, TypeVar, overload

import numpy as np

from zoo import verbatim
from zoo.errors import ZooError
from zoo.maps import AttentionMaps

MAX_BYTES = {"text": 100_000, "question": 100_000, "context": 1_000_000}
"""The longest input of one row, in UTF-8."""

MAX_ATTENTION_ROWS = 32
"""The most rows in one call of the `attention` signature, whose outputs are large."""

_NO_SUCH_SPAN = -1e8  # a score below this fills the places of a passage that has fewer than `n_best` spans

Texts = str | Iterable[str]
Inputs = Mapping[str, Sequence[bytes]]
Row = dict[str, Any]
Result = TypeVar("Result")


class Translation(str):
    """A model's output. It is a string, with these attributes besides."""

    source: str
    score: float  # log-probability / length ** length_penalty
    truncated: bool  # the input or the output was cut at a limit
    alternatives: list[tuple[str, float]]  # of an n-best search: text and score, best first

    @classmethod
    def from_outputs(cls, source: str, outputs: Row) -> Self:
        """Read one row of a signature's outputs."""
        result = cls(outputs["text"])
        result.source, result.score, result.truncated = source, float(outputs["score"]), bool(outputs["truncated"])
        scores = map(float, outputs.get("alternative_scores", ()))
        result.alternatives = list(zip(outputs.get("alternatives", ()), scores, strict=True))
        return result

    @property
    def text(self) -> str:
        """The output as a plain string."""
        return str(self)

    @property
    def missing(self) -> list[str]:
        """The source's numbers and symbols that the output lacks."""
        return verbatim.missing(self.source, self)

    @property
    def invented(self) -> list[str]:
        """The output's symbols that the source lacks. Letters that the model has never seen can turn into these."""
        return verbatim.symbols_only_in(self, self.source)


class Answer(str):
    """A reader's output: `context[start:end]`, or empty for no answer. It is a string with these attributes."""

    start: int  # in code points of the caller's own string
    end: int
    score: float  # log p(start) + log p(end)
    truncated: bool  # the question was cut at its limit
    alternatives: list["Answer"]  # with `n_best`, best first

    @classmethod
    def from_outputs(cls, outputs: Row) -> Self:
        """Read one row of a signature's outputs."""
        result = cls(outputs["answer"])
        result.start, result.end, result.score = int(outputs["start"]), int(outputs["end"]), float(outputs["score"])
        result.truncated = bool(outputs["truncated"])
        columns = (outputs.get(f"alternative{key}", ()) for key in ("s", "_starts", "_ends", "_scores"))
        result.alternatives = [
            cls.from_outputs(
                {"answer": text, "start": start, "end": end, "score": score, "truncated": result.truncated}
            )
            for text, start, end, score in zip(*columns, strict=True)
            if score > _NO_SUCH_SPAN
        ]
        return result

    @property
    def text(self) -> str:
        """The answer as a plain string."""
        return str(self)


class TextInterface:
    """Each method takes one text and gives one result, or takes many and gives a list in the same order."""

    def run(self, signature: str, inputs: Inputs) -> Iterable[dict[str, np.ndarray]]:
        """Return the outputs of a signature, for one run of consecutive rows after another."""
        raise NotImplementedError

    @overload
    def translate(self, text: str) -> Translation: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, text: Iterable[str]) -> list[Translation]: ...
    def translate(self, text: Texts) -> Translation | list[Translation]:
        """Translate or, with a chat model, reply."""
        return self._each("serving_default", {"text": text}, Translation.from_outputs)

    @overload
    def answer(self, question: str, context: str) -> Answer: ...  # type: ignore[overload-overlap]
    @overload
    def answer(self, question: Texts, context: Texts) -> list[Answer]: ...
    def answer(self, question: Texts, context: Texts) -> Answer | list[Answer]:
        """Find the span of `context` that answers `question`. One of either goes with each of many of the other."""
        inputs = {"question": question, "context": context}
        return self._each("serving_default", inputs, lambda _, outputs: Answer.from_outputs(outputs))

    @overload
    def attention(self, text: str, context: str | None = None) -> AttentionMaps: ...  # type: ignore[overload-overlap]
    @overload
    def attention(self, text: Iterable[str], context: Texts | None = None) -> list[AttentionMaps]: ...
    def attention(self, text: Texts, context: Texts | None = None) -> AttentionMaps | list[AttentionMaps]:
        """Translate one sentence, or answer one question about `context`, and return the attention weights."""
        inputs = {"text": text} if context is None else {"question": text, "context": context}
        return self._each("attention", inputs, AttentionMaps.from_outputs)

    def embed(self, text: Texts) -> np.ndarray:
        """Return the encoder's sentence vector [D], or one for each text [B, D]."""
        return np.asarray(self._each("embed", {"text": text}, lambda _, outputs: outputs["embedding"]))

    def _each(
        self, signature: str, inputs: dict[str, Texts], result: Callable[[str, Row], Result]
    ) -> Result | list[Result]:
        lists = {name: list(texts) for name, texts in inputs.items() if not isinstance(texts, str)}
        count, *other_counts = {len(texts) for texts in lists.values()} or {1}
        if other_counts:
            raise ZooError("Give as many questions as contexts, or a single one of either.")
        columns = {name: [texts] * count if isinstance(texts, str) else lists[name] for name, texts in inputs.items()}
        encoded = {name: _encoded(name, texts) for name, texts in columns.items()}
        # Rows of like length share a call, and the last calls are short, so that no core waits long for another.
        order = sorted(range(count), key=lambda number: -sum(len(texts[number]) for texts in encoded.values()))
        parts = self.run(signature, {name: [texts[number] for number in order] for name, texts in encoded.items()})
        rows = dict(zip(order, (row for outputs in parts for row in _rows(outputs)), strict=True))
        results = [result(source, rows[number]) for number, source in enumerate(next(iter(columns.values())))]
        return results if lists else results[0]


def chunks(signature: str, inputs: Inputs, most_rows: int, most_bytes: int) -> Iterator[Inputs]:
    """Cut inputs into runs of consecutive rows, each within both limits unless it is a single row."""
    most_rows = min(most_rows, MAX_ATTENTION_ROWS) if signature == "attention" else most_rows
    sizes = [sum(map(len, row)) for row in zip(*inputs.values(), strict=True)]
    bounds, total = [0], 0
    for index, size in enumerate(sizes):
        if index > bounds[-1] and (index - bounds[-1] == most_rows or total + size > most_bytes):
            bounds.append(index)
            total = 0
        total += size
    for start, end in pairwise([*bounds, len(sizes)] if sizes else ()):
        yield {name: texts[start:end] for name, texts in inputs.items()}


def _encoded(name: str, texts: Sequence[str]) -> list[bytes]:
    """A lone surrogate becomes one "?", which keeps offsets true. A text that recurs is encoded once."""
    encoded = {text: text.encode(errors="replace") for text in dict.fromkeys(texts)}
    for text, content in encoded.items():
        if len(content) > MAX_BYTES[name]:
            raise ZooError(f"The {name} that begins {text[:30]!r} has over {MAX_BYTES[name]:,} bytes. Split it up.")
    return [encoded[text] for text in texts]


def as_text(strings: np.ndarray) -> Any:
    """Turn an array of UTF-8 bytes into nested lists of strings."""
    return np.frompyfunc(bytes.decode, 1, 1)(strings).tolist()


def _rows(outputs: dict[str, np.ndarray]) -> Iterator[Row]:
    columns = [as_text(column) if column.dtype == object else column for column in outputs.values()]
    return (dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True))
