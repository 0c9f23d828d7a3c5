"""`training.train`: put a run together, and see it through."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import keras

from training import embeddings, run_folder
from training.card import model_card
from training.console import console
from training.data.corpus import FileFormat, clean
from training.material import DataChoice, Material, Setup
from training.reading_material import ReadingMaterial
from training.team import assemble
from training.trainer import CHECKPOINT, Trainer
from training.translation_material import TranslationMaterial
from zoo import backend, catalog, folder
from zoo.errors import ZooError, unknown
from zoo.files import PathLike, Paths, listed
from zoo.loading import is_model, open_model
from zoo.presets import preset_folders
from zoo.settings import BidafSettings, ModelSettings, Recipe, decoding_of, distribute
from zoo.text.tokenizer import Tokenizer, every_piece
from zoo.weights import Arrays, values_of

_FINE_TUNING_RATE = 0.2  # of the recipe that trained the model from nothing
_FREE_IN_FINE_TUNING = {"dropout"}


def train(
    model: PathLike,
    out: PathLike,
    *,
    data: str | None = None,
    train: Paths = None,
    train_target: Paths = None,
    valid: PathLike | None = None,
    valid_target: PathLike | None = None,
    task: str | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    watch: Sequence[str] = (),
    encoding: str = "utf-8",
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    started: float | None = None,
) -> dict[str, Any]:
    """Train an architecture, or fine-tune a model, into the model folder `out`. `train` is one file or several.

    The same call again resumes an interrupted run. `settings` override those of the model, recipe and decoding.
    `watch` are the sentences to show in TensorBoard. `minutes` count from `started`, a `time.monotonic()`, or from now.
    Returns the best validation metrics, with the run's steps, target tokens and seconds. Of the workers that
    TF_CONFIG names, only the chief writes to `out` and returns these.
    """
    started, out = started or time.monotonic(), Path(out)
    if minutes is not None and (epochs is not None or not 0 < minutes < float("inf")):
        raise ZooError("Give either a positive number of --minutes or a number of --epochs.")
    team = assemble()
    form = FileFormat(encoding, columns, delimiter)
    choice = DataChoice(data, listed(train), listed(train_target), valid, valid_target, form)
    changes = dict(settings or {}) | ({} if epochs is None else {"epochs": epochs})
    base = _base_model(model, str(changes.get("prefix", "")))
    architecture = catalog.find(base.architecture if base else str(model))
    task = _task(task, architecture, base)
    shape, recipe, chosen_decoding = _settings(architecture, base, task, changes)

    material: Material = (ReadingMaterial if task == "answer" else TranslationMaterial)(choice, recipe)
    run: dict[str, Any] = {"architecture": architecture.name, "fine_tuned_from": base and str(model), "task": task}
    run |= {"training_text": material.digests[0], "validation_text": material.digests[1], "minutes": minutes}
    run |= shape.model_dump() | recipe.model_dump() | chosen_decoding

    with ExitStack() as stack:
        if not team.is_chief:
            out = Path(stack.enter_context(TemporaryDirectory()))
        result = stack.enter_context(run_folder.claim(out, run))
        if not team.agrees_on(json.dumps(run)):
            raise ZooError("The workers differ in their settings or their text. Run the same command on each.")
        if team.from_chief(int(result is not None)):
            console.print(f"{out if team.is_chief else 'The chief'} holds this run, finished.")
            return result or {}
        donor = base or (open_model(recipe.embeddings_from) if recipe.embeddings_from else None)
        if donor:
            tokenizer = donor.tokenizer
        elif (out / Tokenizer.FILE).exists():
            tokenizer = folder.read_tokenizer(out)
        else:
            tokenizer = material.learn_tokenizer(shape.vocabulary_size, "vocabulary_size" in changes)

        device, has_bfloat16 = backend.device()
        precision = recipe.precision if recipe.precision != "auto" else "bfloat16" if has_bfloat16 else "float32"
        keras.utils.set_random_seed(recipe.seed)
        shape = shape.updated(vocabulary_size=len(tokenizer))
        with team.scope():
            network = catalog.build(architecture.name, dtype=precision, **shape.model_dump())
            seeds = keras.random.SeedGenerator()
        device = device if team.size == 1 else f"{team.size} x {device}"
        hardware, described = f"{device} in {precision} with {keras.backend.backend()}", run | shape.model_dump()
        card = partial(model_card, described, material.credit, network.count_params(), hardware)
        watched = list(filter(None, map(clean, watch)))
        setup = Setup(
            architecture.name, task, network, tokenizer, base, recipe, chosen_decoding, watched, out, card, seeds
        )
        trainer = Trainer(material.task(setup), _initial_weights(setup, donor), recipe, out, team)
        run_folder.record(out, run)
        folder.write_tokenizer(out, tokenizer)

        console.print(f"{architecture.name}: {network.count_params():,} parameters, on {hardware}.")
        if not team.is_chief:
            trainer.follow()
            return {}
        end = trainer.run(minutes, started, described)
        result = end.best | {"steps": end.step, "target_tokens": end.target_tokens, "seconds": round(end.seconds, 1)}
        run_folder.record(out, run, result)
        (out / CHECKPOINT).unlink()
        run_folder.discard_cache(out)
        return result


def _base_model(model: PathLike, prefix: str) -> folder.TextModel | None:
    """Return the model to fine-tune, or None for an architecture."""
    if str(model) in catalog.names():
        return None
    if not is_model(model) and not Path(model).is_dir():
        raise unknown("architecture or model", str(model), [*catalog.names(), *preset_folders()])
    return open_model(model, prefix)


def _task(chosen: str | None, architecture: catalog.Architecture, base: folder.TextModel | None) -> str:
    reads = architecture.task == "answer"
    task = chosen or (base.task if base and not reads else architecture.task)
    if task not in folder.TASKS:
        raise unknown("task", task, folder.TASKS)
    if reads != (task == "answer"):
        raise ZooError(f"{architecture.name} cannot learn to {task}. `zoo list` shows which models are readers.")
    return task


def _settings(
    architecture: catalog.Architecture, base: folder.TextModel | None, task: str, changes: Mapping[str, Any]
) -> tuple[ModelSettings, Recipe, dict[str, Any]]:
    """Return the model's shape, the recipe, and those decoding settings that the user chose."""
    shape, recipe, decoding = (
        base.network.settings if base else architecture.settings,
        architecture.recipe,
        decoding_of(task),
    )
    shape_changes, recipe_changes, decoding_changes = distribute(changes, type(shape), Recipe, decoding)
    if base and (fixed := shape_changes.keys() - _FREE_IN_FINE_TUNING):
        raise ZooError(f"Fine-tuning cannot change {min(fixed)}. Leave it out, or train the architecture anew.")
    if changes.get("embeddings_from") and (base or not isinstance(shape, BidafSettings)):
        raise ZooError("embeddings_from is for a new bidaf reader. To start from a whole model, give it as MODEL.")
    if base and not architecture.imported:
        recipe = recipe.updated(learning_rate=recipe.learning_rate * _FINE_TUNING_RATE)
    chosen_decoding = decoding().updated(**decoding_changes).model_dump(include=set(decoding_changes))
    return shape.updated(**shape_changes), recipe.updated(**recipe_changes), chosen_decoding


def _initial_weights(setup: Setup, donor: folder.TextModel | None) -> Arrays:
    weights = values_of(setup.base.network if setup.base else setup.network)
    if setup.base is None and isinstance(shape := setup.network.settings, BidafSettings):
        if donor:
            table = embeddings.from_table(donor.network.embedding.table.numpy(), shape.embedding_width)
        else:
            table = embeddings.from_spelling(every_piece(setup.tokenizer), shape.embedding_width)
        weights["embedding.table"] = table
    return weights
