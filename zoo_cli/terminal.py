"""Reading standard input, printing lines and tables, and starting TensorFlow without its chatter."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from zoo.files import stream_lines


def start_keras(threaded: bool = False) -> None:
    """Import Keras. TensorFlow's C++ logs to standard error as it loads, before any setting can stop it.

    A plain decoder's operations are small, and splitting one among threads slows it. Readers, and training on many
    cores, gain from `threaded` operations, and all that XLA has compiled runs on those threads.
    """
    if not threaded:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    sys.stderr.flush()
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        import zoo.backend  # noqa: F401
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    if tensorflow := sys.modules.get("tensorflow"):
        tensorflow.get_logger().setLevel("ERROR")


def note(message: str) -> None:
    """Print progress or a warning."""
    print(message, file=sys.stderr, flush=True)


def print_json(record: Any) -> None:
    """Print one result line."""
    print(json.dumps(record, ensure_ascii=False).translate({0x85: r"\u0085", 0x2028: r"\u2028", 0x2029: r"\u2029"}))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows with their columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def inputs(texts: list[str] | None, encoding: str) -> Iterator[list[str]]:
    """Yield the arguments or, without any, standard input as it arrives. Results are flushed after each part."""
    from zoo.interface import MAX_BYTES

    stream: Any = sys.stdin.buffer
    for part in [texts] if texts else stream_lines(stream, "Standard input", encoding, MAX_BYTES["text"]):
        yield part
        sys.stdout.flush()
