import gc
import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import sacrebleu
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import serving
import training
import zoo
from tests import toy, toy_reading
from training.translation import Translation
from zoo import backend
from zoo.weights import read_arrays


def weights(folder):
    return read_arrays(folder / "weights.safetensors")[0]


def test_an_interrupted_run_ends_with_the_same_weights(corpus, tmp_path, monkeypatch, no_pictures):
    settings = {"epochs": 2, "dropout": 0.2, "scheduled_sampling": 0.3, "validations": 3}
    unbroken = toy.train("transformer-tiny", tmp_path / "unbroken", corpus, **settings)
    batch, calls = Translation.batch, []

    def batch_then_ctrl_c(self, examples):
        calls.append(examples)
        if len(calls) == 40:
            signal.raise_signal(signal.SIGINT)
        return batch(self, examples)

    monkeypatch.setattr(Translation, "batch", batch_then_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        toy.train("transformer-tiny", tmp_path / "broken", corpus, **settings)
    resumed = toy.train("transformer-tiny", tmp_path / "broken", corpus, **settings)
    assert len(calls) == resumed["steps"] == unbroken["steps"]
    for name, expected in weights(tmp_path / "unbroken").items():
        np.testing.assert_array_equal(weights(tmp_path / "broken")[name], expected)


def test_the_best_weights_are_kept_and_patience_stops_the_run(corpus, tmp_path, monkeypatch, no_pictures):
    scores, snapshots = iter([10, 30, 20, 20]), []

    def validate(self):
        snapshots.append(self.network.embedding.table.numpy())
        bleu = next(scores)
        return {"bleu": bleu, "chrf": 0, "loss": 1 / bleu}

    monkeypatch.setattr(Translation, "validate", validate)
    result = toy.train("transformer-tiny", tmp_path, corpus, epochs=1, validations=8, patience=2)
    assert (result["bleu"], len(snapshots)) == (30, 4)
    np.testing.assert_array_equal(weights(tmp_path)["embedding.table"], snapshots[1])


def test_neither_new_lengths_nor_more_validations_leave_graphs_or_figures_behind(tmp_path, monkeypatch):
    live, validate = [], Translation.validate

    def count_then_validate(self):
        gc.collect()
        live.append(
            Counter(name for each in gc.get_objects() if (name := type(each).__name__) in ("FuncGraph", "Figure"))
        )
        return validate(self)

    monkeypatch.setattr(Translation, "validate", count_then_validate)
    pairs = [(f"{word} " * length, "dog " * length) for length in range(1, 81) for word in ("별", "바다")]
    toy.train("transformer-tiny", tmp_path / "run", toy.write(tmp_path / "a.tsv", pairs), 1, validations=3, heads=1)
    assert live[1]["FuncGraph"] > 0
    assert live[2] == live[1]


@pytest.mark.parametrize("ruined_at", [0.6, 0.975], ids=["between validations", "just before one"])
def test_a_loss_of_nan_stops_the_run_and_spares_what_was_saved(corpus, tmp_path, monkeypatch, no_pictures, ruined_at):
    monkeypatch.setattr(Translation, "plan", lambda *_: np.split(np.arange(800), 40))
    monkeypatch.setattr(
        "training.trainer.learning_rate", lambda _, progress, __: 0.01 if progress < ruined_at else np.nan
    )
    with pytest.raises(zoo.ZooError, match="NaN"):
        toy.train("transformer-tiny", tmp_path, corpus, epochs=1, validations=2)
    checkpoint, position = read_arrays(tmp_path / "checkpoint.safetensors")
    assert position["step"] == 20
    assert all(np.isfinite(array).all() for array in (checkpoint | weights(tmp_path)).values())


def test_nothing_overwrites_a_run_or_other_files(model_folder, corpus, tmp_path):
    before = (model_folder / "weights.safetensors").read_bytes()
    assert toy.train("transformer-tiny", model_folder, corpus, decoder_layers=2, validations=2)["bleu"] > 90
    with pytest.raises(zoo.ZooError, match="different run: its architecture is transformer-tiny"):
        toy.train("bahdanau", model_folder, corpus)
    assert (model_folder / "weights.safetensors").read_bytes() == before
    (tmp_path / "README.md").write_text("mine")
    (tmp_path / ".download.part").write_text("mine too")
    with pytest.raises(zoo.ZooError, match="holds other files"):
        toy.train("bahdanau", tmp_path, corpus)
    assert (tmp_path / ".download.part").read_text() == "mine too"


def test_a_new_run_deletes_no_hidden_file_of_the_users(corpus, tmp_path):
    (tmp_path / ".tokens").mkdir()
    (tmp_path / ".tokens/mine").write_text("mine")
    with pytest.raises(zoo.ZooError, match="cannot fill"):
        toy.train("bahdanau", tmp_path, corpus, vocabulary_size=9000)
    assert (tmp_path / ".tokens/mine").read_text() == "mine"


@pytest.mark.parametrize(
    ("model", "pairs", "settings", "message"),
    [
        ("transfomer-tiny", 999, {}, "Did you mean 'transformer-tiny'"),
        ("bahdanau", 999, {"dropuot": 0}, "Did you mean 'dropout'"),
        ("transformer-tiny", 999, {"heads": 5}, "multiple of heads"),
        ("bahdanau", 10, {}, "at least 50"),
        ("bahdanau", 999, {"vocabulary_size": 9000}, "cannot fill"),
    ],
)
def test_mistakes_leave_the_folder_free_for_the_next_try(model, pairs, settings, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        toy.train(model, tmp_path / "run", toy.write(tmp_path / "pairs.tsv", toy.TRAINING[:pairs]), **settings)
    assert not list(tmp_path.glob("run/[!.]*"))


def test_fine_tuning_into_a_chat_model_starts_from_the_weights(model_folder, corpus, tmp_path, no_pictures):
    training.train(model_folder, tmp_path, train=corpus, task="chat", minutes=1e-6)
    chat = zoo.load(tmp_path)
    assert toy.accuracy(chat) > 0.9
    assert chat.translate("***") != "***"
    assert chat.translate("별 " * 100).truncated


def test_the_text_is_shown_as_it_was_read(translator, tmp_path, capsys):
    train = toy.write(
        tmp_path / "train.tsv", [("[bold]별", ":star:"), ("바다", " "), *toy.TRAINING, ("별 " * 300, "star")]
    )
    valid = toy.write(tmp_path / "valid.tsv", [*toy.UNSEEN[:8], *toy.TRAINING[:2], ("", "sky")])
    toy.task(translator.model, tmp_path, [train], valid=valid)
    counts, first, *_, validation, _ = capsys.readouterr().err.splitlines()
    assert re.match(r"Training on 1,001 pairs \(dropped: 1 blank.*, 1 longer than 256", counts)
    assert first == "  '[bold]별' -> ':star:'"
    assert re.match(r"Validating on 10 sentences \(dropped: 1 blank.*2 of them also in the training text", validation)


def test_tensorboard_gets_curves_samples_settings_and_pictures(model_folder):
    events = EventAccumulator(str(model_folder / "logs")).Reload()
    tags = events.Tags()
    assert {"train/loss", "train/rate", "train/tokens_per_second", "valid/bleu", "valid/loss"} <= set(tags["scalars"])
    assert {"samples", "_hparams_/session_start_info"} <= set(tags["tensors"])
    for tag in ("gradient_flow", *(f"attention_by_head/{kind}_attention" for kind in ("cross", "encoder", "decoder"))):
        assert len(events.Images(tag)) == 2


def train_on_jax(*arguments):
    """ZOO_TEST_JAX_PYTHON names an environment that has no TensorFlow. Otherwise its import is blocked."""
    script = "import sys; sys.modules['tensorflow'] = None; from zoo_cli.main import main; main()"
    python = os.environ.get("ZOO_TEST_JAX_PYTHON", sys.executable)
    environment = os.environ | {"KERAS_BACKEND": "jax", "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    done = subprocess.run([python, "-c", script, "train", *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "with jax" in done.stderr


def test_a_reader_trains_on_jax_without_tensorflow(tmp_path):
    settings = (f"--set={key}={value}" for key, value in toy_reading.SETTINGS.items())
    train_on_jax(
        "bidaf", "--train", toy_reading.write(tmp_path / "a.json"), "--out", tmp_path / "run", "--epochs=3", *settings
    )
    assert training.evaluate(tmp_path / "run", test=toy_reading.write(tmp_path / "b.json", 20, seed=1))[0]["em"] >= 80


def test_a_batch_in_parts_gives_the_same_step_as_a_whole_one(corpus, tmp_path, monkeypatch, no_pictures):
    losses = []
    for shards in (1, 3):
        monkeypatch.setattr(backend, "shards", lambda shards=shards: shards)
        losses.append(toy.train("transformer-tiny", tmp_path / str(shards), corpus, 1, learning_rate=0.002)["loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.parametrize("name", ["transformer-tiny", "luong-local-p"])
def test_a_model_trained_on_jax_without_tensorflow_runs_on_tensorflow(name, corpus, tmp_path):
    train_on_jax(name, "--train", corpus, "--out", tmp_path, "--epochs=10", *toy.set_options(dropout=0.05))
    assert toy.accuracy(zoo.load(tmp_path)) >= 0.9
    if name == "transformer-tiny":
        assert serving.export(tmp_path, tmp_path / "models", name).is_dir()


def test_evaluation_and_its_report(model_folder, translator, tmp_path):
    pairs = [
        (source, f"{target} <script>" if index % 2 else target) for index, (source, target) in enumerate(toy.UNSEEN)
    ]
    first, second = training.evaluate(
        model_folder, model_folder, test=toy.write(tmp_path / "test.tsv", pairs), report=tmp_path / "report"
    )
    outputs, references = translator.translate(toy.SOURCES), [[target for _, target in pairs]]
    assert first["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, references).score)
    assert first["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, references).score)
    assert first["bleu_interval"] > 0
    assert (first["bleu_p_value"], second["bleu_p_value"]) == (None, 1)
    assert sum(group["sentences"] for group in first["bleu_by_length"]) == len(pairs)
    assert json.loads((tmp_path / "report/report.json").read_text("utf-8")) == [first, second]
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert "<script>" not in page
    assert page.count("data:image/png") == 1 + 2 * 3


@pytest.mark.parametrize(
    ("source", "split", "copied"),
    [("Room {}.", True, True), ("{}", True, False), ("Hello there. Room {}.", False, True)],
)
def test_decoding_follows_what_the_corpus_holds(translator, source, split, copied, tmp_path):
    files = [[tmp_path / f"{side}{part}.txt" for part in (0, 1)] for side in ("source", "target")]
    for paths, pattern in zip(files, (source, "number {}"), strict=True):
        for part, path in enumerate(paths):
            path.write_text("".join(pattern.format(30 * part + number) + "\n" for number in range(30)))
    decoding = toy.task(translator.model, tmp_path, *files).model.decoding
    assert (decoding.split_sentences, decoding.copy_symbols) == (split, copied)
