import os
import shutil
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import hypothesis
import pytest
import tensorflow as tf

import serving
import training
import zoo
from tests import toy, toy_reading
from zoo import catalog
from zoo_cli.main import app

tf.config.threading.set_intra_op_parallelism_threads(1)  # the toy models are tiny, and each core has its own tests
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return toy.write(tmp_path_factory.mktemp("corpus") / "toy pairs 쌍.tsv")


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, corpus):
    """A trained toy Transformer. Its parent is a TensorBoard log folder."""
    folder = tmp_path_factory.mktemp("runs") / "toy"
    toy.train("transformer-tiny", folder, corpus, decoder_layers=2, validations=2)
    return folder


@pytest.fixture(scope="session")
def translator(model_folder):
    return zoo.load(model_folder)


@pytest.fixture(scope="session")
def reader_folder(tmp_path_factory):
    """A trained toy reader."""
    folder = tmp_path_factory.mktemp("reading")
    questions = toy_reading.write(folder / "questions.json")
    training.train("bidaf-self", folder / "reader", train=questions, epochs=3, settings=toy_reading.SETTINGS)
    return folder / "reader"


@pytest.fixture(scope="session")
def export(model_folder, tmp_path_factory):
    """The toy model's version 1, in a repository of its own."""
    return serving.export(model_folder, tmp_path_factory.mktemp("models"))


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("training.translation.Translation.show", lambda *_, **__: None)


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """Runs `zoo` in this process, which spares a start of TensorFlow. Returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalog, "_CATALOG", dict(catalog._CATALOG))

    def run(*arguments):
        with mock.patch.dict(os.environ):
            app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr().out

    return run


@pytest.fixture
def repository(export, tmp_path):
    """A copy of that repository, which a test may change."""
    return Path(shutil.copytree(export.parent.parent, tmp_path / "models"))


class Addresses(NamedTuple):
    address: str
    rest_address: str


@pytest.fixture(scope="session")
def embedded(export):
    with serving.Server(export.parent.parent, port=0, rest_port=0) as server:
        yield server


@pytest.fixture(scope="session")
def server(request, model_folder):
    """A server of the model "toy": the embedded one, or a real TF Serving that the environment names."""
    if "ZOO_TEST_SERVER" not in os.environ:
        yield request.getfixturevalue("embedded")
        return
    addresses = Addresses(os.environ["ZOO_TEST_SERVER"], os.environ["ZOO_TEST_REST_SERVER"])
    version = int(serving.export(model_folder, os.environ["ZOO_TEST_REPOSITORY"]).name)
    with serving.Client("toy", addresses.address, version=version) as client:
        for _ in range(120):
            try:
                client.translate("별.")
                break
            except zoo.ZooError:
                time.sleep(1)
    yield addresses


@pytest.fixture(scope="session")
def real_data():
    if "ZOO_DATA" not in os.environ:
        pytest.skip("ZOO_DATA does not name a folder of corpora")
    return Path(os.environ["ZOO_DATA"])


@pytest.fixture(scope="session")
def program():
    """Finds a program, or skips the test."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture
def page(program):
    """A browser page. Any script error fails the test."""
    from playwright.sync_api import sync_playwright

    chromium, errors = program("chromium"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.on("pageerror", errors.append)
        yield page
        browser.close()
    assert not errors
