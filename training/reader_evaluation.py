"""Score readers on a set of questions."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from training import report as reports
from training.answer_scores import answer_scores, rules_for
from training.data.questions import Question
from zoo.errors import ZooError
from zoo.files import PathLike, write_atomically
from zoo.local_model import LocalModel


def evaluate_readers(
    readers: Mapping[str, LocalModel],
    questions: Sequence[Question],
    predictions: PathLike | None,
    report: PathLike | None,
) -> list[dict[str, Any]]:
    """Return `em` and `f1` for each named reader. `predictions` gets an object from question id to answer."""
    if not all(reader.reads for reader in readers.values()):
        raise ZooError("Readers and translators take different tests. Score them in separate commands.")
    if predictions is not None and len(readers) > 1:
        raise ZooError("--predictions holds one reader's answers. Give one MODEL.")
    if predictions is not None and len({each.id for each in questions}) < len(questions):
        raise ZooError("Some questions share an id, so --predictions cannot hold them all. Give each its own.")
    results, outputs = [], []
    for name, reader in readers.items():
        reader.answer(questions[0].question, questions[0].context)  # builds the graph, which is not the model's speed
        began = time.perf_counter()
        outputs.append(reader.answer([each.question for each in questions], [each.context for each in questions]))
        speed = len(questions) / (time.perf_counter() - began)
        results.append(
            {"model": name, "architecture": reader.model.architecture}
            | answer_scores(questions, outputs[-1])
            | {"rules": rules_for(questions), "questions": len(questions)}
            | {"parameters": reader.model.network.count_params(), "questions_per_second": round(speed, 1)}
        )
    if predictions is not None:
        by_id = {question.id: answer.text for question, answer in zip(questions, outputs[0], strict=True)}
        write_atomically(Path(predictions), json.dumps(by_id, indent=0, ensure_ascii=False) + "\n")
    if report is not None:
        reports.write(Path(report), results, reports.readers_page(results, questions, outputs))
    return results
