"""Imported models beside `transformers`, each through an export and gRPC. Needs the `bench` extra.

python -m benchmarks.pretrained translator google-t5/t5-small
python -m benchmarks.pretrained reader distilbert/distilbert-base-cased-distilled-squad [--side zoo|transformers]
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import serving
import zoo
from benchmarks import engine_process
from training import metrics
from training.answer_scores import answer_scores
from training.data import datasets
from training.data.questions import Question

_PREFIX = "translate English to German:"
# Flan-T5 often repeats itself without end, so both sides must stop at the same length.
_GREEDY: dict[str, Any] = {"prefix": _PREFIX, "beam": 1, "max_length": 64, "length_ratio": 64}
_LONGEST_ANSWER = 30


@contextmanager
def _served(name: str, **settings: Any) -> Iterator[serving.Client]:
    with tempfile.TemporaryDirectory() as models:
        serving.export(f"hf://{name}", models, "model", **settings)
        with (
            serving.Server(models, port=0, rest_port=0) as server,
            serving.Client("model", server.address, timeout=600) as client,
        ):
            yield client


def translator(name: str) -> dict[str, Any]:
    """Compare logits on 20 sentences of Multi30k test2016, and greedy outputs on all."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    test, ours = datasets.load("multi30k").test, zoo.load(f"hf://{name}", **_GREEDY)
    theirs, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    vocabulary, errors = tokenizer.get_vocab(), []
    own_ids, their_ids = zip(
        *((n, vocabulary[x]) for n, x in enumerate(ours.pipeline.pieces) if x in vocabulary), strict=True
    )
    for source, (target, *_) in zip(test.sources[:20], test.references, strict=False):
        texts = f"{_PREFIX} {source}", target
        expected = theirs(**tokenizer(texts[0], text_target=target, return_tensors="pt")).logits.detach().numpy()
        found = np.asarray(
            ours.model.network(tuple(np.array(ours.model.tokenizer.encode([x]), "int32") for x in texts))
        )
        errors.append(np.abs(found[..., own_ids] - expected[..., their_ids]).max() / np.abs(expected).max())

    wanted = engine_process.transformers(name, 1, _PREFIX, ours.model.decoding.max_length, 32)(test.sources)
    outputs = {"local": ours.translate(test.sources)}
    with _served(name, **_GREEDY) as client:
        outputs["grpc"] = client.translate(test.sources)
    pairs = {
        route: list(zip(texts, (" ".join(x.split()) for x in wanted), strict=True)) for route, texts in outputs.items()
    }
    return (
        {"largest_relative_logit_error": float(max(errors))}
        | {f"same_{route}": np.mean([a == b for a, b in each]) for route, each in pairs.items()}
        | metrics.scores(metrics.scorers(test.references), outputs["local"])
        | {"differences": [pair for pair in pairs["local"] if pair[0] != pair[1]][:20]}
    )


def reader(name: str, side: str, every: int) -> dict[str, Any]:
    """Score one side on SQuAD dev, or on `every` so many of its questions."""
    questions = datasets.scoring_questions("squad").items[::every]
    if side == "transformers":
        return answer_scores(questions, _their_answers(name, questions))
    with _served(name) as client:
        return answer_scores(
            questions, client.answer(*([getattr(x, key) for x in questions] for key in ("question", "context")))
        )


def _their_answers(name: str, questions: Sequence[Question]) -> list[str]:
    """The usual procedure: windows of 384 with an overlap of 128, and the highest sum of logits. In bfloat16."""
    import torch
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    model, tokenizer = AutoModelForQuestionAnswering.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    model, best = model.bfloat16(), [(-np.inf, "")] * len(questions)
    texts = [each.question for each in questions], [each.context for each in questions]
    windows = tokenizer(*texts, truncation="only_second", max_length=384, stride=128, return_overflowing_tokens=True)
    by_length = np.argsort([len(ids) for ids in windows.input_ids]).tolist()
    for rows in (by_length[start : start + 8] for start in range(0, len(by_length), 8)):
        batch = tokenizer.pad({"input_ids": [windows.input_ids[row] for row in rows]}, return_tensors="pt")
        with torch.inference_mode():
            outputs = model(**batch)
        for row, start, end in zip(rows, outputs.start_logits.float(), outputs.end_logits.float(), strict=True):
            window, number = windows.encodings[row], windows.overflow_to_sample_mapping[row]
            places = np.flatnonzero(np.array(window.sequence_ids) == 1)
            length = places[None] - places[:, None]
            sums = start.numpy()[places, None] + end.numpy()[places]
            sums = np.where((length >= 0) & (length < _LONGEST_ANSWER), sums, -np.inf)
            first, last = places[list(np.unravel_index(sums.argmax(), sums.shape))]
            text = questions[number].context[window.offsets[first][0] : window.offsets[last][1]]
            best[number] = max(best[number], (sums.max(), text))
    return [text for _, text in best]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("translator", "reader"))
    parser.add_argument("name")
    parser.add_argument("--side", choices=("zoo", "transformers"), default="zoo")
    parser.add_argument("--every", type=int, default=1)
    options = parser.parse_args()
    figures = (
        translator(options.name) if options.kind == "translator" else reader(options.name, options.side, options.every)
    )
    print(json.dumps(figures, ensure_ascii=False))
