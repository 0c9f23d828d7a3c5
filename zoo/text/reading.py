"""A reader's pipeline from strings to results. `zoo.load` runs it and an export saves it."""

from typing import NamedTuple

import tensorflow as tf

from zoo import spans
from zoo.folder import TextModel
from zoo.interface import MAX_BYTES
from zoo.search import IMPOSSIBLE
from zoo.text import offsets
from zoo.text.batching import Outputs, in_batches, never_empty, rounded_up, with_end
from zoo.text.sentences import tidy, valid_text
from zoo.text.tokenizer import Tokenizer, every_piece
from zoo.tokens import START

_BATCH_NUMBERS = 2**20  # tokens times the width of the network, in one batch


class _Windows(NamedTuple):
    row: tf.Tensor  # the question and context that it belongs to
    begin: tf.Tensor  # its first token, counted through all contexts
    length: tf.Tensor


class ReadingPipeline:
    """Each method in `signatures` maps `question` and `context` [B] to tensors [B, ...]. No row can fail."""

    def __init__(self, model: TextModel) -> None:
        self.network, self.settings, tokenizer = model.network, model.decoding, model.tokenizer
        self.network.check_fits(self.settings)
        is_sentencepiece = isinstance(tokenizer, Tokenizer)
        self.locate = offsets.SentencePieceLocator(tokenizer.serialized) if is_sentencepiece else tokenizer
        self.resources = [self.locate.resource]
        self.pieces = every_piece(tokenizer)
        inputs = [tf.TensorSpec([None], tf.string, name) for name in ("question", "context")]
        self.signatures = {
            name: tf.function(method, input_signature=inputs, autograph=False)
            for name, method in (("serving_default", self.answer), ("attention", self.attention))
        }

    def answer(self, question: tf.Tensor, context: tf.Tensor) -> Outputs:
        """Return `answer`, which is context[start:end] in code points, with its `score` and `truncated`."""
        return self._read(question, context)[0]

    def attention(self, question: tf.Tensor, context: tf.Tensor) -> Outputs:
        """Add the tokens and the attention weights of the window that holds the answer."""
        outputs, questions, passages = self._read(question, context)
        tokens = {"question_tokens": questions, "context_tokens": passages}
        maps = never_empty(self.network.attention_maps, questions, passages)
        return outputs | {name: tf.gather(self.pieces, ids) for name, ids in tokens.items()} | maps

    def _read(self, question: tf.Tensor, context: tf.Tensor) -> tuple[Outputs, tf.Tensor, tf.Tensor]:
        """Return the outputs, and each row's question and best window as the network takes them."""
        rows, results = tf.size(question), self.settings.n_best
        questions, question_cut = self._questions(question)
        context, context_cut = valid_text(context, MAX_BYTES["context"])
        characters = offsets.characters_of(context)
        tokens = _without_blanks(self.locate(context, characters), characters)

        lengths = tf.math.unsorted_segment_sum(tf.ones_like(tokens.row), tokens.row, rows)
        row, begin, length = spans.windows(tf.where(questions.row_lengths() > 0, lengths, 0), self.settings)
        windows = _Windows(row, tf.gather(tf.cumsum(lengths, exclusive=True), row) + begin, length)
        found = self._best_spans(questions, tokens, windows)
        first, last, scores, window = _best_of_each_row(found, windows, rows, results)

        possible = scores > IMPOSSIBLE / 2
        origin = characters.row_starts()[:, None]
        start = tf.where(possible, _at(tokens.starts, first) - origin, 0)
        end = tf.where(possible, _at(tokens.ends, last) - origin, 0)
        if self.settings.no_answer:  # one more candidate, as likely as the least sure window finds it
            none = tf.math.unsorted_segment_min(found.no_answer, windows.row, rows)[:, None]
            scores, order = tf.math.top_k(tf.concat([scores, tf.minimum(none, 0.0)], axis=1), results)
            start, end = (tf.gather(tf.pad(x, ((0, 0), (0, 1))), order, batch_dims=1) for x in (start, end))
        scores = tf.concat([tf.where(scores[:, :1] > IMPOSSIBLE / 2, scores[:, :1], 0.0), scores[:, 1:]], axis=1)
        places = tf.ragged.range(tf.reshape(origin + start, [-1]), tf.reshape(origin + end, [-1]))
        answers = tf.reshape(tf.strings.reduce_join(tf.gather(characters.values, places), axis=1), (-1, results))

        ranked = {"answer": answers, "start": start, "end": end, "score": scores}
        outputs = {name: each[:, 0] for name, each in ranked.items()} | {"truncated": question_cut | context_cut}
        if results > 1:
            outputs |= {"alternatives": answers} | {f"alternative_{x}s": ranked[x] for x in ("start", "end", "score")}
        best_length = tf.where(possible[:, 0], _at(windows.length, window), 0)
        return outputs, with_end(questions), _passages(tokens.ids, _at(windows.begin, window), best_length)

    def _questions(self, question: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        question, cut = tidy(question)
        located = self.locate(question, offsets.characters_of(question))
        tokens = tf.RaggedTensor.from_value_rowids(located.ids, located.row, tf.size(question), validate=False)
        longest = self.settings.max_question_length
        return tokens[:, :longest], cut | (tokens.row_lengths() > longest)

    def _best_spans(self, questions: tf.RaggedTensor, tokens: offsets.Located, windows: _Windows) -> spans.Spans:
        has_text = tf.cast(tokens.ends > tokens.starts, tf.int32)

        def read(numbers: tf.Tensor) -> spans.Spans:
            row, begin, length = (tf.gather(each, numbers) for each in windows)
            passages = rounded_up(_passages(tokens.ids, begin, length))
            eligible = rounded_up(_passages(has_text, begin, length)) == 1  # and so neither START nor END
            log_probabilities = self.network((with_end(tf.gather(questions, row)), passages))
            return spans.best_spans(log_probabilities, eligible, self.settings)

        shape = tf.size(windows.row), self.settings.n_best
        nothing = spans.Spans(
            tf.zeros(shape, tf.int32), tf.zeros(shape, tf.int32), tf.zeros(shape), tf.zeros(shape[:1])
        )
        return in_batches(read, windows.length, nothing, _BATCH_NUMBERS // self.network.settings.width)


def _without_blanks(tokens: offsets.Located, characters: tf.RaggedTensor) -> offsets.Located:
    """A SentencePiece token starts at the space before its word. Move each start on to something visible."""
    distinct, which = tf.unique(characters.values)
    visible = tf.where(~tf.gather(tf.strings.regex_full_match(distinct, offsets.BLANK), which))[:, 0]
    visible = tf.concat([tf.cast(visible, tf.int32), [tf.int32.max]], axis=0)
    return tokens._replace(starts=tf.minimum(tf.gather(visible, tf.searchsorted(visible, tokens.starts)), tokens.ends))


def _passages(ids: tf.Tensor, begin: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Cut windows out of the tokens of all contexts, and frame each with START and END: [B, S]."""
    cut = tf.gather(ids, tf.ragged.range(begin, begin + length, row_splits_dtype=tf.int32))
    return tf.concat([tf.where(length > 0, START, 0)[:, None], with_end(cut)], axis=1)


def _best_of_each_row(found: spans.Spans, windows: _Windows, rows: tf.Tensor, results: int) -> tuple[tf.Tensor, ...]:
    """Return first token, last token and score [B, N] of each row's best spans, and the window [B] of the best."""
    first, last = (tf.reshape(windows.begin[:, None] + x, [-1]) for x in (found.first, found.last))
    order = tf.argsort(tf.reshape(found.scores, [-1]), direction="DESCENDING", stable=True)
    # Windows overlap, so a span can be found twice. It counts once, with its better score.
    distinct, which = tf.unique(tf.gather(tf.cast(first, tf.int64) * 2**16 + tf.cast(last - first, tf.int64), order))
    order = tf.gather(order, tf.math.unsorted_segment_min(tf.range(tf.size(order)), which, tf.size(distinct)))
    row = tf.gather(windows.row, order // results)
    by_row = tf.argsort(row, stable=True)
    ranked = tf.RaggedTensor.from_value_rowids(tf.gather(order, by_row), tf.gather(row, by_row), rows, validate=False)
    best = ranked[:, :results].to_tensor(-1, shape=(None, results))
    scores = tf.where(best < 0, IMPOSSIBLE, _at(tf.reshape(found.scores, [-1]), best))
    return _at(first, best), _at(last, best), tf.maximum(scores, IMPOSSIBLE), best[:, 0] // results


def _at(values: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """`tf.gather` that cannot fail. A place outside `values` belongs to a span that does not exist."""
    return tf.gather(tf.pad(values, [(0, 1)]), tf.clip_by_value(places, 0, tf.size(values)))
