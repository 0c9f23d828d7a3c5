"""Questions about passages: SQuAD's JSON (v1.1, v2.0, KorQuAD 1.0), and the JSON Lines of Hugging Face data sets."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from training.data.corpus import clean, digest, hashes
from zoo.errors import ZooError
from zoo.files import PathLike, decode, lines_of, read_text


@dataclass(frozen=True)
class Question:
    """`answers` are all that count as right; none means that the passage has no answer. `start` is the first's."""

    id: str
    question: str
    context: str
    answers: tuple[str, ...]
    start: int


@dataclass
class Questions:
    """Questions, and how many were dropped or mended for each reason."""

    items: list[Question]
    notes: Counter[str] = field(default_factory=Counter)

    def digest(self) -> str:
        """Return a fingerprint."""
        return digest([each.question, each.context, *each.answers] for each in self.items)

    def located(self) -> "Questions":
        """Return those fit to train on. An answer that is not at its offset moves to the nearest place that has it."""
        result = Questions([], self.notes.copy())
        for each in self.items:
            if not clean(each.question) or not clean(each.context):
                result.notes["dropped as blank"] += 1
            elif not each.answers or (each.start >= 0 and each.context.startswith(each.answers[0], each.start)):
                result.items.append(each)
            elif places := [found.start() for found in re.finditer(re.escape(each.answers[0]), each.context)]:
                result.items.append(replace(each, start=min(places, key=lambda place: abs(place - each.start))))
                result.notes["answers were not at their offsets, and were found nearby"] += 1
            else:
                result.notes["dropped as the answer is not in the passage"] += 1
        return result

    def hold_out(self, count: int) -> tuple["Questions", "Questions"]:
        """Return the rest, and at least `count` questions: all those of some passages, chosen by their hash."""
        sizes, held = Counter(each.context for each in self.items), set()
        for _, context in sorted(zip(hashes(sizes), sizes, strict=True))[:-1]:
            if count > 0:
                held.add(context)
                count -= sizes[context]
        rest = Questions([each for each in self.items if each.context not in held], self.notes)
        return rest, Questions([each for each in self.items if each.context in held])


def read_questions(paths: Sequence[PathLike], encoding: str = "utf-8") -> Questions:
    """Read files that are plain, gzipped, or zip archives of such JSON files."""
    items: list[Question] = []
    for path in map(Path, paths):
        for name, text in _texts(path, encoding):
            try:
                items += [_question(record, len(items) + number) for number, record in enumerate(_records(text))]
            except json.JSONDecodeError as error:
                raise ZooError(
                    f"{name} is not JSON ({error}). A reader takes SQuAD-format JSON or JSON Lines."
                ) from None
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                problem = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise ZooError(
                    f"{name} is not in SQuAD's format: {problem}. Each question needs a context and answers."
                ) from None
    if not items:
        raise ZooError(
            f"{', '.join(map(str, paths))} has no questions. A reader takes SQuAD-format JSON or JSON Lines."
        )
    return Questions(items)


def _texts(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    if path.suffix.lower() != ".zip":
        yield str(path), read_text(path, encoding)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            for name in sorted(archive.namelist()):
                if name.lower().endswith((".json", ".jsonl")) and not Path(name).name.startswith("._"):  # a Mac's notes
                    yield f"{path}: {name}", decode(archive.read(name), name, encoding)
    except zipfile.BadZipFile as error:
        raise ZooError(f"{path} is not a whole zip file: {error}.") from None


def _records(text: str) -> Iterable[dict[str, Any]]:
    """Return one flat record for each question."""
    try:
        documents = [json.loads(text, strict=False)] if text.strip() else []
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        documents = [json.loads(line, strict=False) for line in lines_of(text) if line.strip()]

    def flatten(node: Any) -> Iterator[dict[str, Any]]:
        if isinstance(node, list):
            yield from (record for child in node for record in flatten(child))
        elif "qas" in node:
            yield from ({"context": node["context"]} | each for each in node["qas"])
        elif "data" in node or "paragraphs" in node:
            yield from flatten(node.get("data", node.get("paragraphs")))
        else:
            yield node

    return flatten(documents)


def _question(record: dict[str, Any], number: int) -> Question:
    answers = [] if record.get("is_impossible") is True else record["answers"]
    if isinstance(answers, dict):  # Hugging Face keeps a list for each key
        answers = [dict(zip(answers, values, strict=True)) for values in zip(*answers.values(), strict=True)]
    answers = [each for each in answers if str(each["text"]).strip()]
    if not isinstance(record["question"], str) or not isinstance(record["context"], str):
        raise TypeError(f"question {number + 1:,} or its context is not text")
    texts, offset = tuple(str(each["text"]) for each in answers), str(answers[0].get("answer_start")) if answers else ""
    start = int(float(offset)) if re.fullmatch(r"\s*[0-9]+(\.0)?\s*", offset) else -1  # `located` then looks for it
    return Question(str(record.get("id", number)), record["question"], record["context"], texts, start)
