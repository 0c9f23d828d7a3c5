"""An encoder-decoder's pipeline from strings to results. `zoo.load` runs it and an export saves it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_text

from zoo.errors import unknown
from zoo.folder import TextModel
from zoo.search import Hypotheses
from zoo.text.batching import Outputs, in_batches, never_empty, rounded_up, with_end
from zoo.text.engines import Engine
from zoo.text.sentences import split_long, split_sentences, tidy
from zoo.text.tokenizer import every_piece
from zoo.tokens import END, PAD, WORD_MARK

_EMBEDDING_BATCH_TOKENS = 8192
_TAG = r">>[^ <]+<<"  # Marian's way to name the target language


class _Sentences(NamedTuple):
    """The pieces of some lines, each of which the model takes whole."""

    tokens: tf.RaggedTensor  # [pieces, (tokens)], without END
    line: tf.Tensor  # [pieces], ascending
    cut: tf.Tensor  # [B]: some of the line was left out
    prefix: tf.Tensor  # [B]: the text that goes before each of the line's pieces


class Pipeline:
    """Each method in `signatures` maps strings [B] to tensors [B, ...]. No row can fail, or change another."""

    def __init__(self, model: TextModel, engine: Engine) -> None:
        self.model, self.network, self.decoding = model, model.network, model.decoding
        self.engine = engine
        self.sentencepiece = tensorflow_text.SentencepieceTokenizer(model.tokenizer.serialized)
        self.pieces = every_piece(model.tokenizer)
        self.resources = [self.sentencepiece]
        self.starts_word = np.array([piece.startswith(WORD_MARK) for piece in self.pieces])
        self.tags = [piece[1:] for piece in self.pieces if re.fullmatch(WORD_MARK + _TAG, piece)]
        prefix = self.decoding.prefix.strip()
        if re.fullmatch(_TAG, prefix) and self.tags and prefix not in self.tags:
            raise unknown("language tag", prefix, self.tags)
        # The prefix and END take places too.
        self._longest_source = max(4, self.decoding.max_source_length - len(model.tokenizer.encode([prefix])[0]))
        self.signatures = {
            name: tf.function(method, input_signature=[tf.TensorSpec([None], tf.string, "text")], autograph=False)
            for name, method in (
                ("serving_default", self.translate),
                ("attention", self.attention),
                ("embed", self.embed),
            )
        }
        if not model.network.attention_kinds:
            del self.signatures["attention"]
        # One traced search, which the signatures share.
        self._search = tf.function(
            engine.search_all,
            input_signature=[tf.RaggedTensorSpec([None, None], tf.int32, row_splits_dtype=tf.int32)],
            autograph=False,
        )

    def translate(self, text: tf.Tensor) -> Outputs:
        """Return `text`, `score` and `truncated`; and `alternatives` and `alternative_scores` for an n-best search."""
        sentences = self._first_part(text) if self.model.task == "chat" else self._all_parts(text)
        return self._generate(sentences)[0]

    def attention(self, text: tf.Tensor) -> Outputs:
        """Take each row as one sentence, and add its tokens and the attention weights of the winning output."""
        sentences = self._first_part(text)
        outputs, hypotheses = self._generate(sentences)
        source = with_end(self._sources(sentences, sentences.tokens.row_lengths() > 0))
        target = _trimmed(hypotheses.tokens[:, 0])
        tokens = {"source_tokens": tf.gather(self.pieces, source), "target_tokens": tf.gather(self.pieces, target)}
        return outputs | tokens | never_empty(self.network.attention_maps, source, target)

    def embed(self, text: tf.Tensor) -> Outputs:
        """Return the encoder's `embedding` of each row: the mean over its sentences, weighted by their lengths."""
        sentences = self._all_parts(text)

        def summaries(rows: tf.Tensor) -> tf.Tensor:
            return self.network.encode(rounded_up(with_end(tf.gather(sentences.tokens, rows)))).summary

        nothing = tf.zeros((sentences.tokens.nrows(), self.network.settings.width))
        vectors = in_batches(summaries, sentences.tokens.row_lengths(), nothing, _EMBEDDING_BATCH_TOKENS)
        return {"embedding": _mean_by_line(vectors, sentences)}

    def warm_up_texts(self) -> Iterator[list[bytes]]:
        """Yield a call's texts for each shape that the engine compiles."""
        encode, taken = self.model.tokenizer.encode, self.decoding.max_source_length - self._longest_source
        words = (piece[1:] for piece in self.pieces if piece.startswith(WORD_MARK) and piece[1:].isalpha())
        word = next((word for word in words if len(encode([word])[0]) == 2), "a")  # one token, and END
        for rows, size in self.engine.shapes():
            if size > taken:
                yield [" ".join([word] * (size - taken)).encode()] * rows

    def _all_parts(self, text: tf.Tensor) -> _Sentences:
        text, cut = tidy(text)
        text, prefix = self._take_prefix(text)
        sentences = split_sentences(text) if self.decoding.split_sentences else tf.strings.split(text, "\n")
        starts_word = tf.constant(self.starts_word)
        tokens, sentence = split_long(self._tokenize(sentences.values), starts_word, self._longest_source)
        return _Sentences(tokens, tf.gather(tf.cast(sentences.value_rowids(), tf.int32), sentence), cut, prefix)

    def _first_part(self, text: tf.Tensor) -> _Sentences:
        text, cut = tidy(text)
        text, prefix = self._take_prefix(text)
        tokens = self._tokenize(text)
        cut |= tokens.row_lengths() > self._longest_source
        return _Sentences(tokens[:, : self._longest_source], tf.range(tf.size(text)), cut, prefix)

    def _take_prefix(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return each line, and its prefix. A language tag that starts a line takes the place of the model's own."""
        prefix = tf.fill(tf.shape(text), self.decoding.prefix)
        if not self.tags:
            return text, prefix
        tag = tf.strings.regex_replace(text, f"^({_TAG})?.*", r"\1")
        return tf.strings.regex_replace(text, f"^{_TAG} ?", ""), tf.where(tag == "", prefix, tag)

    def _sources(self, sentences: _Sentences, wanted: tf.Tensor) -> tf.RaggedTensor:
        """Return what the network reads of each piece: its prefix and tokens, or nothing if it is not `wanted`."""
        tokens = sentences.tokens
        if self.decoding.prefix or self.tags:
            tokens = tf.concat([self._tokenize(tf.gather(sentences.prefix, sentences.line)), tokens], axis=1)
        kept = tf.boolean_mask(tokens.values, tf.gather(wanted, tokens.value_rowids()))
        return tf.RaggedTensor.from_row_lengths(kept, tf.where(wanted, tokens.row_lengths(), 0), validate=False)

    def _tokenize(self, text: tf.Tensor) -> tf.RaggedTensor:
        return self.sentencepiece.tokenize(text).with_row_splits_dtype(tf.int32)

    def _detokenize(self, tokens: tf.RaggedTensor) -> tf.Tensor:
        return self.sentencepiece.detokenize(tokens.with_row_splits_dtype(tf.int64))

    def _generate(self, sentences: _Sentences) -> tuple[Outputs, Hypotheses]:
        """Search for each piece's outputs, and join those of each line."""
        # There is nothing to translate in "***", and a model would invent something. It is copied.
        source_text = self._detokenize(sentences.tokens)
        nothing_to_say = r"[^\p{L}]*" if self.decoding.copy_symbols else ""
        copied = tf.strings.regex_full_match(source_text, nothing_to_say)
        hypotheses = self._search(self._sources(sentences, ~copied))

        results, lines = self.decoding.n_best, tf.size(sentences.cut)
        flat = tf.reshape(hypotheses.tokens, (-1, self.decoding.max_length))
        texts = tf.reshape(self._detokenize(tf.ragged.boolean_mask(flat, flat > END)), (-1, results))
        inside_word = ~tf.gather(self.starts_word, sentences.tokens[:, :1].to_tensor(PAD, shape=(None, 1)))
        copies = tf.where(inside_word, "", " ") + source_text[:, None]
        texts = tf.strings.unsorted_segment_join(tf.where(copied[:, None], copies, " " + texts), sentences.line, lines)
        texts = tf.strings.strip(tf.strings.regex_replace(texts, r"[\p{Z}\p{Cc}]{2,}|[\p{Zl}\p{Zp}\p{Cc}]", " "))
        texts = tf.reshape(tensorflow_text.normalize_utf8(texts, "NFC"), (-1, results))
        scores = _mean_by_line(tf.where(copied[:, None], 0.0, hypotheses.scores), sentences)
        unfinished = ~copied & ~tf.reduce_any(hypotheses.tokens[:, 0] == END, axis=1)
        truncated = tf.math.unsorted_segment_sum(tf.cast(unfinished, tf.int32), sentences.line, lines) > 0

        outputs = {"text": texts[:, 0], "score": scores[:, 0], "truncated": truncated | sentences.cut}
        if results > 1:
            outputs |= {"alternatives": texts, "alternative_scores": scores}
        return outputs, hypotheses


def _trimmed(tokens: tf.Tensor) -> tf.Tensor:
    """Drop the columns of [B, T] that are all padding, but keep one."""
    return tokens[:, : tf.maximum(1, tf.reduce_max(tf.math.count_nonzero(tokens, axis=1, dtype=tf.int32)))]


def _mean_by_line(values: tf.Tensor, sentences: _Sentences) -> tf.Tensor:
    """[pieces, n] -> [B, n], weighted by the pieces' lengths; zero for a blank line."""
    lines, lengths = tf.size(sentences.cut), tf.cast(sentences.tokens.row_lengths(), tf.float32)[:, None]
    total, length = (tf.math.unsorted_segment_sum(x, sentences.line, lines) for x in (values * lengths, lengths))
    return tf.math.divide_no_nan(total, length)
