"""From a user's choice of questions to what a reader needs for training."""

from training.console import console
from training.data import datasets
from training.data.questions import read_questions
from training.material import DataChoice, Setup, learn_vocabulary
from training.reading import Reading
from zoo.errors import ZooError
from zoo.folder import TextModel
from zoo.settings import Answering, Recipe
from zoo.text.tokenizer import Tokenizer

_FEWEST_QUESTIONS = 50
_MOST_HELD_OUT = 1000
_FOR_PAIRS = {"scheduled_sampling", "r_drop", "both_directions", "copy_augmentation", "teacher", "file_weights"}


class ReadingMaterial:
    """Training and validation questions."""

    def __init__(self, choice: DataChoice, recipe: Recipe) -> None:
        if unused := sorted(_FOR_PAIRS & recipe.model_dump(exclude_defaults=True).keys()):
            raise ZooError(f"{unused[0]} is a setting for translation and chat, which a reader lacks. Leave it out.")
        if choice.train_targets or choice.valid_target:
            raise ZooError("A reader's files hold their own answers. Leave out --train-target and --valid-target.")
        if choice.data and choice.train:
            raise ZooError("Give a reader's questions in one way: --data NAME or --train FILE.")
        if choice.data is None:
            questions, credit = read_questions(choice.train, choice.form.encoding), "the trainer's own files"
        else:
            questions, credit = datasets.training_questions(choice.data)
        self.questions = questions.located()
        if len(self.questions.items) < _FEWEST_QUESTIONS or len({each.context for each in self.questions.items}) < 2:
            raise ZooError(
                f"There are {len(self.questions.items)} usable questions{self._notes}. Training needs at least "
                f"{_FEWEST_QUESTIONS} on several passages, and a useful reader thousands."
            )
        if choice.valid is None:
            self.questions, self.valid = self.questions.hold_out(min(_MOST_HELD_OUT, len(self.questions.items) // 20))
        else:
            self.valid = read_questions([choice.valid], choice.form.encoding)
        self.credit = f"{len(self.questions.items):,} questions from {credit}"
        self.digests = self.questions.digest(), self.valid.digest()

    def learn_tokenizer(self, size: int, exact: bool) -> Tokenizer:
        contexts = dict.fromkeys(each.context for each in self.questions.items)
        texts = [*contexts, *(each.question for each in self.questions.items)]
        return learn_vocabulary(texts, size, exact, sentences=sum(map(len, texts)) // 100)

    def task(self, setup: Setup) -> Reading:
        if setup.watch:
            raise ZooError("--watch is for sentences to translate. A reader shows questions of --valid.")
        items = self.questions.items
        decoding = setup.base.decoding if setup.base else Answering()
        decoding = decoding.updated(**{"no_answer": not all(each.answers for each in items)} | setup.chosen_decoding)
        setup.network.check_fits(decoding)
        model = TextModel(setup.architecture, "answer", setup.network, setup.tokenizer, decoding)
        self._preview()
        return Reading(model, items, self.valid.items, setup)

    def _preview(self) -> None:
        items = self.questions.items
        unanswerable = sum(not each.answers for each in items)
        console.print(
            f"Training on {len(items):,} questions, {unanswerable:,} unanswerable{self._notes}. The first are:"
        )
        for each in items[:3]:
            console.print(f"  {each.question[:100]!r} -> {each.answers[0][:100] if each.answers else ''!r}")
        seen = {each.context for each in items}
        overlap = sum(each.context in seen for each in self.valid.items)
        console.print(
            f"Validating on {len(self.valid.items):,} questions ({overlap:,} about passages of the training text)."
        )

    @property
    def _notes(self) -> str:
        notes = "; ".join(f"{count:,} {reason}" for reason, count in self.questions.notes.items())
        return f" ({notes})" if notes else ""
