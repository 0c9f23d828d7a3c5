"""Printing what a model gives, the same way for one in this process and one on a server."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from zoo_cli.terminal import note, print_json

if TYPE_CHECKING:
    from zoo.interface import Answer, TextInterface

_SENTENCE_END = re.compile(r"(?<=\w{3}[.!?])\s|(?<=[가-힣)\"”][.!?])\s|(?<=[。！？])|\n\s*\n")
_FAULTS = {"missing": "lacks", "invented": "invents"}
_QUOTED = 300  # most characters shown on each side of an answer


def print_translations(
    model: "TextInterface",
    parts: Iterator[list[str]],
    as_json: bool,
    align: Callable[[Sequence[str], Sequence[str]], Sequence[Any]] | None = None,
) -> None:
    """Print one line for each input. The results of an n-best search share the line, with tabs between."""

    @cache
    def should_keep_symbols() -> bool:
        """A server does not say what its model is for. One that translates copies this, and one that replies cannot."""
        return model.translate("***") == "***"

    line = 0
    for sources in parts:
        results = model.translate(sources)
        alignments = align(sources, results) if align else ()
        for index, result in enumerate(results):
            line += 1
            if result.truncated:
                note(f"zoo: line {line} was cut at a limit (settings max_source_length, max_length, length_ratio).")
            faults = {key: found for key in _FAULTS if (found := getattr(result, key)) and should_keep_symbols()}
            for key, found in faults.items():
                note(f"zoo: the translation of line {line} {_FAULTS[key]} {' '.join(' and '.join(found).split())}.")
            if not as_json:
                print("\t".join(text for text, _ in result.alternatives) if result and result.alternatives else result)
                continue
            record: dict[str, Any] = {"text": result.text, "score": result.score, "truncated": result.truncated}
            if result.alternatives:
                record["alternatives"] = [text for text, _ in result.alternatives]
                record["alternative_scores"] = [score for _, score in result.alternatives]
            print_json(record | faults | ({"alignment": alignments[index]} if align else {}))


def print_answers(model: "TextInterface", questions: list[str], context: str, as_json: bool) -> None:
    """Print each answer and then its sentence, where it is bold on a terminal and between ** elsewhere."""

    def record(answer: "Answer") -> dict[str, Any]:
        return {"answer": answer.text, "start": answer.start, "end": answer.end, "score": answer.score}

    for number, result in enumerate(model.answer(questions, context), 1):
        if result.truncated:
            note(f"zoo: question {number} was cut at a limit (setting max_question_length).")
        if as_json:
            others = {"alternatives": list(map(record, result.alternatives))} if result.alternatives else {}
            print_json(record(result) | {"truncated": result.truncated} | others)
            continue
        for answer in result.alternatives or [result]:
            if not answer:
                print()
                note("zoo: the passage has no answer.")
                continue
            before = _SENTENCE_END.split(context[max(0, answer.start - _QUOTED) : answer.start])[-1]
            stop = _SENTENCE_END.search(context, answer.end, answer.end + _QUOTED)
            after = context[answer.end : stop.start() if stop else answer.end + _QUOTED]
            on, off = ("\x1b[1;4m", "\x1b[0m") if sys.stdout.isatty() else ("**", "**")
            before, text, after = (re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", part) for part in (before, answer, after))
            print(f"{text}\n  {before.lstrip()}{on}{text}{off}{after.rstrip()}")


def print_embeddings(model: "TextInterface", parts: Iterator[list[str]], as_json: bool) -> None:
    """Print one vector for each input."""
    for texts in parts:
        for vector in model.embed(texts).astype(float).round(6).tolist():
            if as_json:
                print_json({"embedding": vector})
            else:
                print(*vector)
