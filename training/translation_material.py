"""From a user's choice of parallel text to what training needs: the splits, examples and decoding limits."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice, zip_longest

import numpy as np

from training.augmentation import copying_pairs
from training.console import console
from training.data import datasets
from training.data.corpus import Corpus, Pair, TestSet, digest, hashes, held_out, read_corpus, read_pairs, reasons
from training.data.parallel import ParallelText
from training.examples import Example, Examples
from training.material import DataChoice, Setup, learn_vocabulary
from training.run_folder import CACHE
from training.translation import Translation
from zoo.errors import ZooError
from zoo.folder import TextModel
from zoo.loading import load
from zoo.search import LENGTH_ALLOWANCE
from zoo.settings import Decoding, Recipe
from zoo.shortlist import Lexicon
from zoo.text.tokenizer import Tokenizer

_FEWEST_PAIRS = 50
_MOST_HELD_OUT = 1000
_SAMPLE = 250_000  # pairs from which the tokenizer and the like are learnt
_TAUGHT_AT_ONCE = 4096
_SENTENCE_BOUNDARY = re.compile(r"\w{3}[.!?] \w|[가-힣][.!?] \w|[。！？]\w")


class TranslationMaterial:
    """The training pairs and the validation set, for translation or chat."""

    def __init__(self, choice: DataChoice, recipe: Recipe) -> None:
        count = len(choice.train) + (choice.data is not None)
        self.recipe, self.weights = recipe, recipe.file_weights or [1.0] * count
        if len(self.weights) != count or not any(self.weights):
            raise ZooError(f"file_weights needs {count} numbers, not all 0: for --data and each --train.")
        files = zip_longest(choice.train, choice.train_targets)
        parts: list[Iterable[Pair]] = [read_pairs(source, target, choice.form) for source, target in files]
        credits, valid = ["the trainer's own files"] * bool(parts), None
        if choice.data is None:
            text = ParallelText(parts, Counter())
        else:
            splits = datasets.load(choice.data)
            text, valid = ParallelText([splits.train.pairs, *parts], splits.train.dropped), splits.valid
            credits.insert(0, splits.credit)
            held = np.isin(text.source_keys, hashes([*valid.sources, *splits.test.sources]))
            held[: len(splits.train.pairs)] = False
            text.kept &= ~held
            text.dropped[f"held out in {choice.data}"] += int(held.sum())
        distinct = len(np.unique(text.source_keys))
        if distinct < _FEWEST_PAIRS:
            raise ZooError(
                f"The training text has {distinct} distinct sources{reasons(text.dropped)}. "
                f"Training needs at least {_FEWEST_PAIRS}, and a useful model thousands."
            )
        if choice.valid is not None:
            valid = TestSet.by_line(read_corpus(choice.valid, choice.valid_target, choice.form))
            if not valid.sources:
                raise ZooError(f"{choice.valid} has no pairs. Leave --valid out to hold some out of the training text.")
        elif valid is None:
            text.kept = ~held_out(text.source_keys, min(_MOST_HELD_OUT, distinct // 20))
            valid = TestSet.by_source(Corpus(list(text.pairs(~text.kept))))
        self.text, self.valid = text, valid
        self.credit = f"{len(text):,} pairs from {', and '.join(credits)}"
        self.digests = digest(text.pairs()), valid.digest()

    @cached_property
    def sample(self) -> list[Pair]:
        """As many of the training pairs as are needed to know them."""
        return self.text.sample(_SAMPLE)

    def learn_tokenizer(self, size: int, exact: bool) -> Tokenizer:
        texts = list(chain.from_iterable(self.sample))
        return learn_vocabulary(texts, size, exact, len(self.sample), self.recipe.tags)

    def task(self, setup: Setup) -> Translation:
        recipe, tokenizer, longest = self.recipe, setup.tokenizer, self.recipe.max_training_length
        prefix = setup.chosen_decoding.get("prefix", setup.base.decoding.prefix if setup.base else "")
        prefix = recipe.tags[1] if recipe.tags else prefix
        examples = Examples.cached(setup.out / CACHE, self._examples(prefix), tokenizer)
        too_long = np.maximum(examples.sources.lengths, examples.targets.lengths) > longest
        if too_long.mean() > 0.5:
            raise ZooError(
                f"Most pairs are longer than max_training_length={longest} subwords. "
                "Raise that setting, or split the text into sentences."
            )
        examples.weights[too_long] = 0
        self.text.dropped[f"longer than {longest} subwords"] += int((too_long & ~examples.backward).sum())
        self._preview(len(examples.forward))

        rows = np.flatnonzero(examples.weights)
        decoding = self._fit_decoding(examples.sources.lengths[rows], examples.targets.lengths[rows], setup)
        decoding = decoding.updated(**setup.chosen_decoding | {"prefix": prefix})
        # A fine-tuned model knows words that this corpus lacks, and a reply is no function of its prompt's words.
        from_nothing = setup.base is None and setup.task == "translate"
        lexicon = Lexicon.learn(examples.sources, examples.targets, rows, len(tokenizer)) if from_nothing else None
        model = TextModel(setup.architecture, setup.task, setup.network, tokenizer, decoding, lexicon=lexicon)
        return Translation(model, examples, self.valid, setup)

    def _examples(self, prefix: str) -> Iterator[Example]:
        """Yield the corpus, and all that the recipe adds to it."""
        recipe, weights = self.recipe, self.weights
        pairs = ((source, target, weights[part]) for part, source, target in self.text.rows())
        count = round(recipe.copy_augmentation * len(self.text))
        made_up = copying_pairs(self.sample, count, recipe.seed) if count else ()
        for source, target, weight in chain(pairs, ((*pair, 1.0) for pair in made_up)):
            yield Example(f"{prefix} {source}", target, weight, backward=False)
            if recipe.tags:
                yield Example(f"{recipe.tags[0]} {target}", source, weight, backward=True)
        if recipe.teacher:
            teacher, rows = load(recipe.teacher), self.text.rows()
            console.print(f"{recipe.teacher} is translating the training text.")
            while some := list(islice(rows, _TAUGHT_AT_ONCE)):
                for (part, source, _), output in zip(some, teacher.translate([row[1] for row in some]), strict=True):
                    yield Example(f"{prefix} {source}", output, weights[part], backward=False)

    def _fit_decoding(self, sources: np.ndarray, targets: np.ndarray, setup: Setup) -> Decoding:
        """Return limits that allow for the lengths that the model has seen, since it does no better beyond them."""
        pairs, translates = self.sample, setup.task == "translate"
        before = setup.base.decoding if setup.base else Decoding(max_source_length=64, max_length=64)
        ratio = np.quantile((targets - LENGTH_ALLOWANCE) / sources, 0.999)
        paragraphs = sum(bool(_SENTENCE_BOUNDARY.search(source)) for source, _ in pairs) / len(pairs)
        symbols_translated = sum(source != target and not any(map(str.isalpha, source)) for source, target in pairs)
        return Decoding(
            horizon=before.horizon,
            split_sentences=translates and paragraphs < 0.05,
            copy_symbols=translates and symbols_translated < 0.01 * len(pairs),
            max_source_length=max(before.max_source_length, int(sources.max())),
            max_length=max(before.max_length, math.ceil(1.5 * targets.max())),
            length_ratio=round(max(1.5, 1.1 * float(ratio)), 2),
        )

    def _preview(self, trained_on: int) -> None:
        """Show the data as it was read, so that a misread file is noticed before training and not after."""
        text, valid = self.text, self.valid
        console.print(f"Training on {trained_on:,} pairs{reasons(text.dropped)}. The first are:")
        for source, target in islice(text.pairs(), 3):
            console.print(f"  {source[:100]!r} -> {target[:100]!r}")
        overlap = np.isin(hashes(valid.sources), text.source_keys[text.kept]).sum()
        console.print(
            f"Validating on {len(valid.sources):,} sentences{reasons(valid.dropped)}, "
            f"{overlap:,} of them also in the training text. The first is:"
        )
        console.print(f"  {valid.sources[0][:100]!r} -> {valid.references[0][0][:100]!r}")
