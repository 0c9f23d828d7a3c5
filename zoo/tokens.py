"""The tokens that mean the same in every vocabulary."""

PAD = 0
UNKNOWN = 1
START = 2
END = 3

WORD_MARK = "\u2581"
"""Stands for the space before a piece that starts a word."""
