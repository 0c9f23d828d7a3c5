import re
from collections import Counter

import numpy as np
import pytest

import training
import zoo
from tests import toy
from training.augmentation import copying_pairs
from training.data import datasets
from training.data.corpus import Corpus
from training.step import Step
from training.translation import Translation
from zoo.weights import read_arrays

pytestmark = pytest.mark.usefixtures("no_pictures")


def epoch_of(translator, out, files, data=None, **recipe):
    """Return the pairs of an epoch, as text."""
    out.mkdir(exist_ok=True)
    task, model = toy.task(translator.model, out, files, data=data, **recipe), translator.model
    batches = (task.batch(examples)[0] for examples in task.plan(0, 0.0))
    return [tuple(map(model.tokenizer.decode, pair)) for batch in batches for pair in zip(*batch, strict=True)]


def test_one_model_learns_both_directions(corpus, tmp_path):
    settings = {"both_directions": 1, "languages": "ko,en", "r_drop": 1, "dropout": 0.02, "decoder_layers": 2}
    toy.train("transformer-tiny", tmp_path, corpus, epochs=6, **settings)
    model = zoo.load(tmp_path)
    assert toy.accuracy(model) >= 0.9
    back = model.translate([f">>ko<< {target}" for _, target in toy.UNSEEN])
    assert np.mean([output == source for output, source in zip(back, toy.SOURCES, strict=True)]) >= 0.9


def test_files_are_drawn_by_their_weights(translator, tmp_path):
    parts = toy.TRAINING[:200], toy.TRAINING[200:]
    files = [toy.write(tmp_path / f"{number}.tsv", part) for number, part in enumerate(parts)]
    counts = Counter(epoch_of(translator, tmp_path, files, file_weights="3,0.5"))
    assert {counts[pair] for pair in parts[0]} == {0, 3}  # a few are held out
    assert np.mean([counts[pair] for pair in parts[1]]) == pytest.approx(0.5 * 0.95, abs=0.06)
    with pytest.raises(zoo.ZooError, match="file_weights needs 2 numbers"):
        epoch_of(translator, tmp_path / "other", files, file_weights="3")


def test_files_beside_a_named_set_lose_what_it_holds_out(translator, tmp_path, monkeypatch):
    valid, test = (datasets.TestSet.by_line(Corpus(toy.UNSEEN[start : start + 10])) for start in (0, 10))
    monkeypatch.setitem(datasets.DATASETS, "toy", lambda: datasets.Splits(Corpus(toy.TRAINING), valid, test, ""))
    pairs = epoch_of(translator, tmp_path, [toy.write(tmp_path / "more.tsv", toy.UNSEEN)], "toy")
    assert sorted(pairs) == sorted(toy.TRAINING + toy.UNSEEN[20:])


def test_a_teacher_adds_its_own_translations(translator, model_folder, tmp_path):
    file = toy.write(tmp_path / "pairs.tsv", [(source, "sky.") for source in toy.SOURCES])
    pairs = epoch_of(translator, tmp_path, [file], teacher=str(model_folder))
    sources = [source for source, target in pairs if target == "sky."]
    assert sorted(pairs) == sorted(
        [*zip(sources, translator.translate(sources), strict=True), *((x, "sky.") for x in sources)]
    )


def test_made_up_pairs_have_the_same_new_things_on_both_sides():
    pairs = [("Tom has 12 cats.", "Tom a 12 chats."), ("It is a table!", "C'est une table !")]
    made_up = list(copying_pairs(pairs, 200, seed=0))
    for pattern in (r"\d+", r"[^\x00-\x7f]", r"\w+(?= has | a \d)"):
        found = [[re.findall(pattern, side) for side in pair] for pair in made_up]
        assert all(source == target for source, target in found)
        assert len({tuple(source) for source, _ in found}) > 10


def test_accumulated_batches_give_the_step_of_one_large_batch(corpus, tmp_path, monkeypatch):
    losses = []
    for parts in (1, 3):
        monkeypatch.setattr(Translation, "plan", lambda *_, parts=parts: np.split(np.arange(900), 20 * parts))
        result = toy.train(
            "transformer-tiny", tmp_path / str(parts), corpus, 1, accumulation=parts, learning_rate=0.002
        )
        assert result["steps"] == 20
        losses.append(result["loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_the_average_of_the_weights_is_saved(corpus, tmp_path, monkeypatch):
    tables, take_step = [], Step.__call__

    def step_and_look(self, *arguments):
        outcome = take_step(self, *arguments)
        tables.append(self.task.network.embedding.table.numpy())
        return outcome

    monkeypatch.setattr(Step, "__call__", step_and_look)
    training.train("transformer-tiny", tmp_path, train=corpus, epochs=1, settings=toy.SETTINGS | {"averaging": 0.95})
    expected = np.average(tables, axis=0, weights=0.95 ** np.arange(len(tables))[::-1])
    np.testing.assert_allclose(read_arrays(tmp_path / "weights.safetensors")[0]["embedding.table"], expected, atol=1e-5)
