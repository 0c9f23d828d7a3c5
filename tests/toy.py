"""A task that any architecture learns in seconds: Korean nouns into English, in reverse order."""

import random
import subprocess
import sys

import keras

import training
from training.data.corpus import FileFormat
from training.material import DataChoice, Setup
from training.translation_material import TranslationMaterial
from zoo.settings import Recipe

WORDS = {"강아지": "dog", "고양이": "cat", "바다": "sea", "나무": "tree", "하늘": "sky", "사과": "apple", "별": "star"}
SETTINGS = {
    "width": 48,
    "feed_forward_width": 64,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "dropout": 0.0,
    "learning_rate": 0.02,
    "validations": 1,
    "precision": "float32",
}


def _all_pairs():
    generator, pairs = random.Random(0), {}
    while len(pairs) < 1100:
        words = generator.sample(list(WORDS), generator.randint(2, 5))
        pairs[" ".join(words) + "."] = " ".join(WORDS[word] for word in reversed(words)) + "."
    return list(pairs.items())


UNSEEN, TRAINING = _all_pairs()[-100:], _all_pairs()[:-100]
SOURCES = [source for source, _ in UNSEEN]


def write(path, pairs=TRAINING):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return path


def train(model, out, corpus, epochs=5, **settings):
    return training.train(model, out, train=corpus, epochs=epochs, settings=SETTINGS | settings)


def task(model, out, files, target_files=(), data=None, valid=None, **settings):
    """What the trainer would be given for these files, with the network and tokenizer of `model`."""
    recipe, seeds = Recipe().updated(**settings), keras.random.SeedGenerator()
    material = TranslationMaterial(DataChoice(data, files, target_files, valid, None, FileFormat()), recipe)
    return material.task(Setup("", "translate", model.network, model.tokenizer, None, recipe, {}, [], out, str, seeds))


def accuracy(translator):
    outputs = translator.translate(SOURCES)
    return sum(output == target for output, (_, target) in zip(outputs, UNSEEN, strict=True)) / len(UNSEEN)


def command(*arguments):
    return [sys.executable, "-m", "zoo_cli.main", *map(str, arguments)]


def run(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, timeout=600, **{"encoding": "utf-8"} | options)


def set_options(**settings):
    return [f"--set={key}={value}" for key, value in (SETTINGS | settings).items()]
