import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import serving
import zoo
from serving import saved_model
from tests import toy
from tests.serving.stock import run_in_stock_tensorflow


def test_the_next_version_is_published_and_the_users_configuration_kept(model_folder, repository):
    (repository / "models.config").write_text(
        'model_config_list { config { name: "gone" base_path: "/models/gone" } '
        'config { name: "toy" base_path: "/models/toy" version_labels { key: "stable" value: 1 } } }'
    )
    (repository / "batching.config").write_text("num_batch_threads { value: 9 }")
    (repository / "other/007").mkdir(parents=True)
    export = serving.export(model_folder, repository, "other", n_best=2, temperature=0.5)
    assert export == repository / "other/8"
    kept, added = text_format.Parse(
        (repository / "models.config").read_text(), ModelServerConfig()
    ).model_config_list.config
    assert (kept.name, dict(kept.version_labels)) == ("toy", {"stable": 1})
    assert (added.base_path, added.model_platform) == ("/models/other", "tensorflow")
    assert (repository / "batching.config").read_text() == "num_batch_threads { value: 9 }"
    outputs = saved_model.SavedModel(export, warm=False).run(
        "serving_default", {"text": np.array(toy.SOURCES[:3], object)}
    )
    assert outputs["alternatives"].shape == outputs["alternative_scores"].shape == (3, 2)


def test_an_export_that_answers_differently_is_not_published(model_folder, repository, monkeypatch):
    write = saved_model.write

    def write_then_change_the_model(loaded, folder, samples):
        write(loaded, folder, samples)
        loaded.model.network.embedding.table.assign(loaded.model.network.embedding.table * 2)

    monkeypatch.setattr(saved_model, "write", write_then_change_the_model)
    with pytest.raises(zoo.ZooError, match="Nothing was published"):
        serving.export(model_folder, repository)
    assert [path.name for path in (repository / "toy").iterdir()] == ["1"]
    assert not list(repository.glob(".export*"))


@pytest.mark.parametrize("name", ["../up", "a b", "", "models.config"])
def test_unfit_names_are_refused(model_folder, tmp_path, name):
    with pytest.raises(zoo.ZooError, match="--name"):
        serving.export(model_folder, tmp_path, name)


def test_weights_are_stored_once(export, translator):
    stored = tf.train.list_variables(str(export / "variables/variables"))
    assert sum(np.prod(shape) for _, shape in stored if shape) == translator.model.network.count_params()


def test_every_signature_takes_an_empty_batch(export):
    exported = saved_model.SavedModel(export, warm=False)
    for signature in ("serving_default", "attention", "embed"):
        assert {len(output) for output in exported.run(signature, {"text": np.array([], object)}).values()} == {0}


@pytest.mark.skipif("ZOO_TEST_STOCK_PYTHON" not in os.environ, reason="ZOO_TEST_STOCK_PYTHON is not set")
@pytest.mark.parametrize("name", ["transformer-tiny", "luong-local-p"])
def test_an_export_runs_in_the_tensorflow_of_a_stock_server(name, request, tmp_path):
    if name == "transformer-tiny":
        export, translator = map(request.getfixturevalue, ("export", "translator"))
    else:
        stored, decoding = Path(__file__).parents[1] / "zoo/format_1" / name, {"temperature": 0.7, "sampling_seed": 1}
        export, translator = serving.export(stored, tmp_path, **decoding), zoo.load(stored, **decoding)
    texts = [*toy.SOURCES, "", "🦊 ▁", " ".join(toy.SOURCES[:3])]
    found = run_in_stock_tensorflow(export, text=texts)
    assert all(version.startswith("2.20.") for version in found["versions"])
    assert found["warmed"] == ["serving_default", "attention", "embed"]
    assert found["outputs"] == translator.translate(texts)


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="needs a GPU")
@pytest.mark.parametrize("name", ["transformer-tiny", "bahdanau", "luong-general"])
def test_on_a_gpu_a_model_trains_exports_and_serves_there_and_on_a_cpu(name, corpus, tmp_path):
    toy.train(name, tmp_path / "run", corpus, precision="auto")
    assert "on CPU" not in (tmp_path / "run/README.md").read_text("utf-8")
    export = serving.export(tmp_path / "run", tmp_path / "models")
    with serving.Server(tmp_path / "models", port=0, rest_port=0) as server:
        assert toy.accuracy(serving.Client("run", server.address)) >= 0.9
    script, without_gpu = Path(__file__).with_name("stock.py"), os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [sys.executable, script, export],
        input=json.dumps({"text": toy.SOURCES}),
        text=True,
        env=without_gpu,
        check=True,
    )
