"""`training.evaluate`: score models on a test set, and compare them."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu.significance import PairedTest

from training import metrics
from training.data import datasets
from training.data.corpus import FileFormat, TestSet, read_test_set
from training.data.questions import read_questions
from training.reader_evaluation import evaluate_readers
from training.report import Example, page, write
from zoo.errors import ZooError
from zoo.files import PathLike, listed
from zoo.loading import load
from zoo.local_model import LocalModel

_RESAMPLES = 1000
_LENGTH_GROUPS = 5
_EXAMPLES = 3


def evaluate(
    *models: PathLike,
    data: str | None = None,
    test: PathLike | None = None,
    test_targets: Sequence[PathLike] = (),
    report: PathLike | None = None,
    predictions: PathLike | None = None,
    encoding: str = "utf-8",
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    **decoding: Any,
) -> list[dict[str, Any]]:
    """Return, for each model, `bleu` and `chrf` with their signatures, its size and its speed.

    Readers get `em` and `f1`, and one reader's answers can be written to `predictions` in SQuAD's official format.

    With `report`, add confidence intervals, significance against the first model and BLEU by source length, and
    write report.html and report.json to that folder. Other keywords override the decoding, as in `zoo.load`.
    """
    if (data is None) == (test is None):
        raise ZooError("Give the test text in one way: --data NAME or --test FILE.")
    if test_targets and test is None:
        raise ZooError("--test-target needs --test, the file of sources.")
    translators = [load(model, **decoding) for model in models]
    if any(each.reads for each in translators):
        questions = datasets.scoring_questions(data) if data else read_questions(listed(test), encoding)
        return evaluate_readers(
            dict(zip(map(str, models), translators, strict=True)), questions.items, predictions, report
        )
    if predictions is not None:
        raise ZooError("--predictions is for a reader's answers. For translations, use `zoo translate`.")
    if test is not None:
        test_set = read_test_set(test, test_targets, FileFormat(encoding, columns, delimiter))
    elif data is not None:
        test_set = datasets.load(data).test
    if not test_set.sources:
        raise ZooError(f"{test} has no pairs to score. Give a file with sources and their targets.")

    scorers = metrics.scorers(test_set.references)
    results, outputs = [], []
    for model, translator in zip(models, translators, strict=True):
        translator.translate(test_set.sources[0])  # builds the graph, which is not the model's speed
        began = time.perf_counter()
        outputs.append(translator.translate(test_set.sources))
        speed = len(test_set.sources) / (time.perf_counter() - began)
        results.append(
            {"model": str(model), "architecture": translator.model.architecture}
            | metrics.scores(scorers, outputs[-1])
            | {f"{name}_signature": str(scorer.get_signature()) for name, scorer in scorers.items()}
            | {
                "sentences": len(test_set.sources),
                "dropped": test_set.dropped.total(),
                "truncated": sum(output.truncated for output in outputs[-1]),
                "beam": translator.model.decoding.beam,
                "parameters": translator.model.network.count_params(),
                "sentences_per_second": round(speed, 1),
            }
        )
    if report is not None:
        for result, confidence, texts in zip(results, _bootstrap(test_set, outputs), outputs, strict=True):
            result |= confidence | {"bleu_by_length": bleu_by_length(test_set, texts, _even_groups(test_set))}
        _write_report(Path(report), data or str(test), results, test_set, translators, outputs)
    return results


def bleu_by_length(test_set: TestSet, outputs: Sequence[str], bounds: Sequence[int]) -> list[dict[str, Any]]:
    """Score groups of sentences by their sources' word counts. Each of `bounds` starts a new group."""
    lengths = _word_counts(test_set)
    group_of = np.digitize(lengths, bounds)
    groups = [np.flatnonzero(group_of == group).tolist() for group in np.unique(group_of)]
    return [
        {
            "words": [int(lengths[rows].min()), int(lengths[rows].max())],
            "mean_words": float(lengths[rows].mean()),
            "sentences": len(rows),
            "bleu": metrics.scorers([test_set.references[row] for row in rows])["bleu"]
            .corpus_score([outputs[row] for row in rows], None)
            .score,
        }
        for rows in groups
    ]


def _word_counts(test_set: TestSet) -> np.ndarray:
    return np.array([len(source.split()) for source in test_set.sources])


def _even_groups(test_set: TestSet) -> list[int]:
    shares = np.arange(1, _LENGTH_GROUPS) / _LENGTH_GROUPS
    return np.unique(np.quantile(_word_counts(test_set), shares, method="higher")).tolist()


def _bootstrap(test_set: TestSet, outputs: Sequence[Sequence[str]]) -> list[dict[str, float | None]]:
    """Paired bootstrap resampling (Koehn 2004): half of each 95% interval, and p against the first model."""
    scorers = metrics.scorers(test_set.references)
    systems = [(str(index), texts) for index, texts in enumerate(outputs)]
    table: dict[str, list[Any]] = PairedTest(systems, scorers, None, test_type="bs", n_samples=_RESAMPLES)()[1]
    confidence: list[dict[str, float | None]] = [{} for _ in outputs]
    for name, column in zip(scorers, (column for key, column in table.items() if key != "System"), strict=True):
        for figures, texts, result in zip(confidence, outputs, column, strict=True):
            # sacreBLEU finds two identical systems significantly different.
            p_value = 1.0 if result.p_value is not None and texts == outputs[0] else result.p_value
            figures |= {f"{name}_interval": float(result.ci), f"{name}_p_value": p_value}
    return confidence


def _write_report(
    folder: Path,
    title: str,
    results: list[dict[str, Any]],
    test_set: TestSet,
    translators: Sequence[LocalModel],
    outputs: Sequence[Sequence[str]],
) -> None:
    by_length = np.argsort(_word_counts(test_set), kind="stable")
    rows = dict.fromkeys(int(by_length[len(by_length) * part // (_EXAMPLES + 1)]) for part in range(1, _EXAMPLES + 1))
    examples = [
        Example(
            test_set.sources[row],
            test_set.references[row],
            [texts[row] for texts in outputs],
            [
                translator.attention(test_set.sources[row])
                if "cross_attention" in translator.model.network.attention_kinds
                else None
                for translator in translators
            ],
        )
        for row in rows
    ]
    write(folder, results, page(title, results, examples))
