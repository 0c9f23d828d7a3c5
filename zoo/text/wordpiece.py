"""BERT's WordPiece tokenizer, in TensorFlow operations. Training and the exported graph both run this one."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import tensorflow as tf
import tensorflow_text

from zoo.text import offsets, tokenizer
from zoo.tokens import END, PAD, START, UNKNOWN, WORD_MARK

_JOINS_THE_LAST = r"[\p{M}\x{1160}-\x{11FF}]"  # accents, and the vowels and finals of NFD Hangul
_DROPPED = r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]"
_PUNCTUATION = r"\p{P}!-/:-@\[-`{-~"
_HAN = r"\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}\x{2F800}-\x{2FA1F}"
_TEXTS_PER_CALL = 1000


class WordPiece:
    """`vocabulary` is in the zoo's order: padding, unknown, [CLS] as START, [SEP] as END, and then the rest."""

    FILE = "wordpiece.json"

    def __init__(self, vocabulary: list[str], lower_case: bool, strip_accents: bool, split_han: bool) -> None:
        self.vocabulary, self.lower_case, self.strip_accents = vocabulary, lower_case, strip_accents
        self._stands_alone = f"([{_PUNCTUATION}{_HAN * split_han}])"
        described = {"lower_case": lower_case, "strip_accents": strip_accents, "split_han": split_han}
        self.files = {self.FILE: json.dumps(described | {"vocabulary": vocabulary}, ensure_ascii=False).encode()}

    def __len__(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def resource(self) -> tf.lookup.StaticHashTable:
        """The table from pieces to ids, which an export must hold."""
        ids = {piece: number for number, piece in enumerate(self.vocabulary)}
        with tf.init_scope():
            pairs = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()), value_dtype=tf.int64)
            return tf.lookup.StaticHashTable(pairs, -1)

    def __call__(self, text: tf.Tensor, characters: tf.RaggedTensor) -> offsets.Located:
        """Normalise each cluster of a letter and its marks alone, so that every byte of the result has an origin."""
        row, number = characters.value_rowids(), tf.range(tf.size(characters.values))
        opens = ~tf.strings.regex_full_match(characters.values, _JOINS_THE_LAST)
        opens |= number == tf.gather(characters.row_starts(), row)
        bounds = tf.concat([tf.boolean_mask(number, opens), [tf.size(number)]], axis=0)
        cluster = tf.cumsum(tf.cast(opens, tf.int32)) - 1
        distinct, which = tf.unique(tf.strings.unsorted_segment_join(characters.values, cluster, tf.size(bounds) - 1))
        clusters = tf.gather(self._normalise(distinct), which)

        lines = tf.strings.unsorted_segment_join(clusters, tf.boolean_mask(row, opens), tf.size(text))
        words = tf.strings.split(lines, " ").with_row_splits_dtype(tf.int32)
        word_start = tf.cumsum(tf.strings.length(words.values) + 1, exclusive=True) - words.value_rowids()
        kept = tf.where(words.values != "")[:, 0]
        ids, starts, ends = tensorflow_text.WordpieceTokenizer(
            self.resource, max_bytes_per_word=300, token_out_type=tf.int32, unknown_token=self.vocabulary[UNKNOWN]
        ).tokenize_with_offsets(tf.gather(words.values, kept))
        word = tf.gather(kept, ids.value_rowids())
        in_bytes = (tf.gather(word_start, word) + tf.cast(each.values, tf.int32) for each in (starts, ends))
        first, past = (tf.gather(bounds, each) for each in offsets.holders(clusters, *in_bytes))
        return offsets.Located(ids.values, tf.gather(words.value_rowids(), word), first, past)

    def locate(self, texts: Sequence[str]) -> list[tokenizer.Located]:
        """Return the tokens of each text with their places in it."""
        results = []
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            text = tf.constant(texts[start : start + _TEXTS_PER_CALL], tf.string)
            characters = offsets.characters_of(text)
            ids, row, starts, ends = (each.numpy() for each in self(text, characters))
            origin, splits = characters.row_starts().numpy()[row], np.searchsorted(row, np.arange(1, len(text)))
            parts = (np.split(each, splits) for each in (ids, starts - origin, ends - origin))
            results += [tokenizer.Located(*(each.tolist() for each in one)) for one in zip(*parts, strict=True)]
        return results

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """Return the tokens as they are shown on an attention map, less padding: as SentencePiece marks words."""

        def shown(token: int) -> str:
            piece = self.vocabulary[token]
            return {START: "<s>", END: "</s>"}.get(token, piece[2:] if piece.startswith("##") else WORD_MARK + piece)

        return [shown(int(token)) for token in ids if token != PAD]

    def _normalise(self, text: tf.Tensor) -> tf.Tensor:
        text = tf.strings.regex_replace(tf.strings.regex_replace(text, r"[\p{Z}\t\n\r]", " "), _DROPPED, "")
        text = tensorflow_text.normalize_utf8(text, "NFD" if self.strip_accents else "NFC")
        if self.strip_accents:
            text = tf.strings.regex_replace(text, r"\p{Mn}", "")
        if self.lower_case:
            text = tf.strings.lower(text, "utf-8")
        return tf.strings.regex_replace(text, self._stands_alone, r" \1 ")
