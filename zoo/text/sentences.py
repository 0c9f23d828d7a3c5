"""Cutting lines into pieces that a model can take, with TensorFlow's string operations so that it is exported too."""

import tensorflow as tf
import tensorflow_text

from zoo.interface import MAX_BYTES

_ABBREVIATIONS = (
    r"Mr|Mrs|Ms|Dr|Prof|Sr|Jr|St|Mt|Ft|Gen|Col|Lt|Sgt|Capt|Rev|Gov|Sen|Hon|Inc|Ltd|Co|Corp|Ave|Rd|Blvd|Dept|Fig|Vol"
    r"|Jan|Feb|Aug|Sep|Sept|Oct|Nov|Dec|vs|cf|approx|pp|Nr|Hr|Fr|bzw|ca|vgl|Mme|Mlle|MM"
)
_GERMAN_MONTHS = "Januar|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember"
_CLOSERS = r"""["'”’“»)\]」』]*"""

# RE2 cannot look behind. So every possible boundary first becomes a line break, and the false ones are then mended.
_BOUNDARIES = (
    (rf"([.!?…]{_CLOSERS}) ([^\p{{Ll}}.!?…,;:»])", "\\1\n\\2"),
    (r"([。！？]+[”’」』）]*) ?([^。！？”’」』）])", "\\1\n\\2"),
    (r"(\p{Hangul}{2}[.!?]+)(\p{Hangul})", "\\1\n\\2"),  # Korean is often typed with no space after a sentence
)
_FALSE_BOUNDARIES = (
    (rf"\b({_ABBREVIATIONS}|[A-Z]|[A-Za-z]\.[A-Za-z])\.\n", "\\1. "),  # Dr. Lee, J. Kim, e.g. Seoul
    (r"(\d{4})\.\n(\d\d?)\.\n(\d\d?)\.\n?", "\\1. \\2. \\3. "),  # a Korean date: 2024. 3. 5.
    (r"\b(No|p)\.\n(\d)", "\\1. \\2"),
    (r"(^|\n)(\d{1,3})\.\n", "\\1\\2. "),  # the number of a list item
    (rf"(\d)\.\n({_GERMAN_MONTHS})", "\\1. \\2"),
    (r"""(["'”’])\n(라고|라며|하고|하며|고 |며 )""", "\\1 \\2"),  # Korean reported speech
)


def valid_text(text: tf.Tensor, limit: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Make any bytes [B] into valid UTF-8. Also return which rows were cut at the `limit` of bytes."""
    valid = tf.strings.unicode_transcode(tf.strings.substr(text, 0, limit), "UTF-8", "UTF-8")
    return valid, tf.strings.length(text) > limit


def tidy(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Make any bytes [B] into one line of valid NFC text. Also return which rows were cut at the limit."""
    text, cut = valid_text(text, MAX_BYTES["text"])
    text = tensorflow_text.normalize_utf8(tf.strings.regex_replace(text, r"\x{FEFF}", ""), "NFC")
    return tf.strings.strip(tf.strings.regex_replace(text, r"[\p{Z}\p{Cc}]+", " ")), cut


def split_sentences(text: tf.Tensor) -> tf.RaggedTensor:
    """Tidy lines [B] -> their sentences [B, (sentences)]"""
    for pattern, replacement in (*_BOUNDARIES, *_FALSE_BOUNDARIES):
        text = tf.strings.regex_replace(text, pattern, replacement)
    return tf.strings.split(text, "\n")


def split_long(tokens: tf.RaggedTensor, starts_word: tf.Tensor, limit: int) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Cut each sentence of more than `limit` tokens into about equal parts, between words where there are any.

    `starts_word` [V] tells which tokens begin a word. Returns the parts, and the sentence that each came from.
    """
    sentence = tokens.value_rowids()
    index = tf.range(tf.size(sentence))
    offset = index - tf.gather(tokens.row_starts(), sentence)

    def start_of_run(starts: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.boolean_mask(index, starts), tf.cumsum(tf.cast(starts, tf.int32)) - 1)

    # A word goes to the part in which it starts, so a part may overrun by one word. Overlong words count as several.
    longest_word = max(1, limit // 4)
    word_start = start_of_run(tf.gather(starts_word, tokens.values) | tf.equal(offset, 0))
    word_offset = offset - (index - word_start) % longest_word
    length = tf.gather(tokens.row_lengths(), sentence)
    parts = tf.where(length > limit, -(-length // (limit - longest_word)), 1)
    part = word_offset // -(-length // parts)
    starts = tf.boolean_mask(index, tf.equal(offset, 0) | tf.not_equal(part, tf.roll(part, 1, axis=0)))
    return tf.RaggedTensor.from_row_starts(tokens.values, starts, validate=False), tf.gather(sentence, starts)
