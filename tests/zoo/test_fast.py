import dataclasses
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import serving
import zoo
from benchmarks.peer_conversion import convert
from serving.saved_model import WARMUP
from tests import toy
from tests.serving.stock import operations_missing_from_stock_server
from zoo import shortlist
from zoo.batches import Sequences
from zoo.layers.precision import Rows
from zoo.local_model import LocalModel
from zoo.settings import Fast
from zoo.text import fast_engine
from zoo.tokens import END, PAD


@pytest.fixture(autouse=True)
def few_shapes(monkeypatch):
    monkeypatch.setattr(fast_engine, "_SIZES", (8,))
    monkeypatch.setattr(fast_engine, "_ROWS", (1, 16))


@pytest.mark.parametrize(("dtype", "error"), [("int8", 0.02), ("bfloat16", 0.01), ("float32", 1e-6)])
def test_reduced_products_are_near_the_true_ones_whatever_a_rows_scale(dtype, error):
    generator = np.random.default_rng(0)
    x, matrix = (np.float32(generator.normal(size=(n, 64)) * np.logspace(-3, 3, n)[:, None]) for n in (5, 7))
    scale = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(matrix, axis=1))
    np.testing.assert_allclose(Rows.of(matrix, dtype).times(x) / scale, x @ matrix.T / scale, atol=error / 4)


@pytest.mark.parametrize(
    ("target", "dtype"), [("2.20", "float32"), ("2.21.1", "int8"), ("2.22", "int8"), ("gpu", "bfloat16")]
)
def test_the_precision_suits_the_target(target, dtype):
    assert fast_engine.precision_for(Fast(target=target)) == dtype


def test_without_its_shortcuts_it_is_the_default_engine_even_when_outputs_outgrow_the_cache(translator, monkeypatch):
    monkeypatch.setattr(fast_engine, "_USUAL_EXCESS", -5)
    exact = LocalModel(translator.model, Fast(weights="float32", shortlist=False, pruning=False))
    texts = [*toy.SOURCES[:29], "", "***", " ".join(toy.SOURCES[:4]).replace(".", "")]
    found, expected = exact.translate(texts), translator.translate(texts)
    assert found == expected
    np.testing.assert_allclose(
        [each.score for each in found], [each.score for each in expected], atol=0.05
    )  # the banned tokens' share


@pytest.mark.parametrize("name", ["bahdanau", "luong-local-p"])
def test_recurrent_models_compile_too(name):
    folder = Path(__file__).with_name("format_1") / name
    found, expected = (zoo.load(folder, fast).translate("별.") for fast in (True, False))
    assert found.score == pytest.approx(expected.score, abs=0.3)  # these models are all but untrained


def test_a_shortlist_holds_what_each_sentence_needs(translator, monkeypatch):
    monkeypatch.setattr(shortlist, "COMMON", 2)  # the end and the full stop
    tokenizer = translator.model.tokenizer
    sides = (Sequences.of(tokenizer.encode(side)) for side in zip(*toy.TRAINING, strict=True))
    model = dataclasses.replace(
        translator.model, lexicon=shortlist.Lexicon.learn(*sides, np.arange(500), len(tokenizer))
    )
    fast = LocalModel(model, Fast())
    assert toy.accuracy(fast) >= 0.9
    source, target = tokenizer.encode(toy.UNSEEN[0])
    search = fast.pipeline.engine.search
    assert END in search.shortlist.common
    best_few = np.asarray(search.shortlist.start(np.int32([source]))[0])[0, : 2 * len(source)]
    assert set(target) <= {*best_few, *search.shortlist.common}


def test_padding_does_not_change_a_shortlist():
    model = zoo.load("multi30k-en-de", fast=True)
    (source,) = model.model.tokenizer.encode(["Where is the station?"])
    start = model.pipeline.engine.search.shortlist.start
    short, long = (np.asarray(start(np.int32([source + [PAD] * (size - len(source))]))[0])[0] for size in (8, 64))
    assert len(long) > len(short)
    assert long[long != PAD].tolist() == short.tolist()


def test_a_fast_export_is_warmed_for_every_shape_and_served(model_folder, translator, tmp_path):
    export = serving.export(model_folder, tmp_path, fast=True, target="2.22", max_source_length=8)
    assert operations_missing_from_stock_server(export) == {"XLA"}
    records = map(PredictionLog.FromString, tf.data.TFRecordDataset([str(export / WARMUP)]).as_numpy_iterator())
    calls = [each.predict_log.request.inputs["text"].string_val for each in records][3:]
    encode = translator.model.tokenizer.encode
    assert [(len(texts), len(encode([texts[0].decode()])[0])) for texts in calls] == [(1, 8), (16, 8)]
    with serving.Server(tmp_path, port=0, rest_port=0) as server, serving.Client("toy", server.address) as client:
        assert toy.accuracy(client) >= 0.9
        np.testing.assert_allclose(client.embed(toy.SOURCES[:2]), translator.embed(toy.SOURCES[:2]), atol=1e-5)


def test_the_benchmarks_peer_gets_the_same_model(translator, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2")
    convert(translator.model, tmp_path)
    tokenizer, outputs = translator.model.tokenizer, translator.translate(toy.SOURCES[:10])
    sources, targets = ([tokenizer.pieces(x) for x in tokenizer.encode(side)] for side in (toy.SOURCES[:10], outputs))
    scored = ctranslate2.Translator(str(tmp_path)).score_batch(sources, [target[:-1] for target in targets])
    np.testing.assert_allclose([np.mean(x.log_probs) for x in scored], [x.score for x in outputs], atol=1e-3)


def test_every_length_falls_into_a_shape_that_is_warmed(translator, monkeypatch):
    monkeypatch.undo()
    fast, shapes = LocalModel(translator.model, Fast()), set()
    engine = fast.pipeline.engine

    def record(source, seeds):
        with tf.control_dependencies([tf.numpy_function(lambda x: shapes.add(x.shape) or 0, [source], tf.int64)]):
            return engine.nothing(tf.shape(tf.identity(source))[0])

    engine._compiled = record
    for length in range(1, 81):
        fast.translate(["별 " * length] * (1 + length % 20))
    assert len(shapes) > 10
    assert shapes <= set(engine.shapes())


def test_its_settings_need_it(model_folder):
    with pytest.raises(zoo.ZooError, match="--fast"):
        zoo.load(model_folder, weights="int8")
