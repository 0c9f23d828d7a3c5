"""The SentencePiece tokenizer. Normalisation lives inside its model, so Python and the exported graph agree."""

import io
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import sentencepiece

from zoo.errors import ZooError
from zoo.tokens import END, PAD, START, UNKNOWN, WORD_MARK

# SentencePiece writes a space as U+2581, so a U+2581 in the text travels as a code point that no text may hold.
_WORD_MARK_STAND_IN = "\ufdd0"


class Located(NamedTuple):
    """A text's tokens, without END, and the code points of the text at which each starts and ends."""

    ids: Sequence[int]
    starts: Sequence[int]
    ends: Sequence[int]


class Tokenizer:
    """Turns text into token ids and back. In a learnt one, a character that has no token is spelt in bytes.

    A Marian model cuts its two languages by different models over one vocabulary. `target` then cuts the output's.
    """

    FILE, TARGET_FILE = "tokenizer.model", "target_tokenizer.model"

    def __init__(self, serialized: bytes, target: bytes | None = None) -> None:
        self.serialized = serialized
        self.target = Tokenizer(target) if target else self
        self.files = {self.FILE: serialized} | ({self.TARGET_FILE: target} if target else {})
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=serialized)

    @classmethod
    def learn(cls, texts: Iterable[str], vocabulary_size: int, words: Sequence[str] = ()) -> "Tokenizer":
        """Learn a byte-pair vocabulary of that size, or less if the texts cannot fill it. `words` get a token each."""
        model = io.BytesIO()
        with tempfile.TemporaryDirectory() as folder:
            try:
                sentencepiece.SentencePieceTrainer.train(
                    sentence_iterator=iter(texts),
                    model_writer=model,
                    model_type="bpe",
                    vocab_size=vocabulary_size,
                    hard_vocab_limit=False,
                    character_coverage=0.9999,
                    byte_fallback=True,
                    split_digits=True,
                    user_defined_symbols=[WORD_MARK + word for word in words],
                    max_sentence_length=1 << 16,
                    normalization_rule_tsv=_rule_file(Path(folder, "in.tsv"), _normalisation_rules()),
                    denormalization_rule_tsv=_rule_file(Path(folder, "out.tsv"), [(_WORD_MARK_STAND_IN, WORD_MARK)]),
                    pad_id=PAD,
                    unk_id=UNKNOWN,
                    bos_id=START,
                    eos_id=END,
                    minloglevel=2,
                )
            except (RuntimeError, ValueError) as error:
                if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
                    raise ZooError(
                        f"vocabulary_size={vocabulary_size} cannot hold this corpus's characters. "
                        f"Set it above {needed[1]}."
                    ) from None
                raise
        return cls(model.getvalue())

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids of each text, ending in END."""
        return self._processor.encode(list(texts), add_eos=True)

    def locate(self, texts: Sequence[str]) -> list[Located]:
        """Return the tokens of each text with their places in it."""
        encoded = self._processor.encode(list(texts), return_type="offset_mapping")
        return [
            Located(each["ids"], *([span[side] for span in each["offsets"]] for side in (0, 1))) for each in encoded
        ]

    def decode(self, ids: Iterable[int]) -> str:
        """Return the text of `ids`. PAD, START and END leave no trace."""
        return self._processor.decode([int(token) for token in ids])

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """Return the tokens as they are shown on an attention map, less padding."""
        return [self._processor.id_to_piece(int(token)) for token in ids if token != PAD]

    @property
    def banned(self) -> list[int]:
        """The ids that no result may hold: markers other than END, and control bytes such as the line break.

        An imported vocabulary has no bytes. Its model has learnt to write UNKNOWN for what it cannot spell, and may.
        """
        control_bytes = {self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in (*range(0x20), 0x7F)} - {UNKNOWN}
        markers = [token for token in range(END + 1, len(self)) if self._processor.is_control(token)]
        return [PAD, START, *markers, *([UNKNOWN, *sorted(control_bytes)] if control_bytes else [])]


def every_piece(tokenizer: Any) -> list[str]:
    """Return the pieces of a `Tokenizer` or a `WordPiece` by id, with an empty one for padding."""
    return ["", *tokenizer.pieces(range(1, len(tokenizer)))]


def _normalisation_rules() -> Iterator[tuple[str, str]]:
    """NFC, which SentencePiece lacks: its NFKC would rewrite "ㅋㅋ" and "x²". White space becomes a plain space."""
    yield WORD_MARK, _WORD_MARK_STAND_IN
    yield "\ufeff", ""
    for character in map(chr, range(1, 0x30000)):  # nothing above has a decomposition
        if character.isspace() or unicodedata.category(character) == "Cc":
            spellings, composed = [character], " "
        else:
            parts, composed = unicodedata.normalize("NFD", character), unicodedata.normalize("NFC", character)
            spellings = [character, parts, unicodedata.normalize("NFC", parts[:-1]) + parts[-1]]
        yield from ((spelling, composed) for spelling in spellings if spelling != composed)


def _rule_file(path: Path, rules: Iterable[tuple[str, str]]) -> str:
    def code_points(text: str) -> str:
        return " ".join(f"{ord(character):X}" for character in text)

    path.write_text("".join(f"{code_points(old)}\t{code_points(new)}\n" for old, new in dict(rules).items()))
    return str(path)
