"""Atomic writes, and reading text line by line."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from zoo.errors import ZooError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike] | None

_LONGEST_LINE = 10_000_000
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".numbers", ".docx", ".hwp", ".pdf", ".parquet", ".zip", ".bz2", ".xz"}


def listed(paths: Paths) -> list[PathLike]:
    """Return no, one or several paths as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` so that a reader, or a crash, meets the old content or the new and never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # name the file that was asked for
    finally:
        draft.unlink(missing_ok=True)


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    """Decode text, less its byte-order mark. `name` says where it came from, for messages."""
    return _Decoder(name, encoding)(content, final=True)


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """Return the text of a plain or gzipped file. With no `encoding`, it is one that can only be UTF-8."""
    with _opened(Path(path)) as file:
        return decode(file.read(), str(path), encoding)


def read_lines(path: PathLike, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of a plain or gzipped file."""
    with _opened(Path(path)) as file:
        lines = chain.from_iterable(stream_lines(file, str(path), encoding, _LONGEST_LINE))
        first = list(islice(lines, 2))
        if len(first) == 1 and "\r" in first[0].rstrip():
            raise ZooError(f"{path} ends its lines with CR alone, as old Macs did. Save it with LF or CRLF line ends.")
        for number, line in enumerate(chain(first, lines), 1):
            if len(line) > _LONGEST_LINE:
                raise ZooError(f"{path}, line {number}, has over {_LONGEST_LINE:,} characters. Give one text a line.")
            yield line


def lines_of(text: str) -> Iterator[str]:
    """Split at LF and CRLF only. `str.splitlines` also splits at CR and U+2028, which misaligns parallel files."""
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    return (line.removesuffix("\r") for line in lines)


def stream_lines(stream: io.BufferedIOBase, name: str, encoding: str | None, longest: int) -> Iterator[list[str]]:
    """Yield whichever whole lines have arrived, so that neither memory nor waiting grows with the input.

    A line of more than `longest` characters is yielded as far as it was read, for the caller to refuse.
    """
    decoded, unfinished = _Decoder(name, encoding), ""
    while content := stream.read1(1 << 17):
        *lines, unfinished = (unfinished + decoded(content, final=False)).split("\n")
        if lines or len(unfinished) > longest:
            yield [line.removesuffix("\r") for line in lines] + [unfinished] * (len(unfinished) > longest)
    if last := unfinished + decoded(b"", final=True):
        yield [last.removesuffix("\r")]


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    if path.suffix.lower() in _NOT_TEXT:
        raise ZooError(f"{path} is not a text file. Save it as UTF-8 text or CSV, or unpack it.")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ZooError(f"{path} is not a whole gzip file: {error}.") from None


class _Decoder:
    """Decodes one part of a text after another, and counts its lines for the message if that fails."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self.name, self.encoding, self.lines_read = name, encoding, 0
        try:
            codec = codecs.lookup(encoding or "utf-8").name
        except LookupError:
            raise ZooError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp949.") from None
        self._decoder = codecs.getincrementaldecoder("utf-8-sig" if codec == "utf-8" else codec)()

    def __call__(self, content: bytes, final: bool) -> str:
        try:
            text = self._decoder.decode(content, final)
            if not self.lines_read and text[:200].count("\0") > len(text[:200]) / 4:
                raise UnicodeError  # UTF-16 without its mark can be valid UTF-8, with NULs between the letters
        except UnicodeError as error:
            line = self.lines_read + 1 + content.count(b"\n", 0, getattr(error, "start", 0))
            option = ", or name its encoding with --encoding (such as cp949 or utf-16)" if self.encoding else ""
            problem = f"{self.name}, line {line}, is not in the expected encoding."
            raise ZooError(f"{problem} Save it as UTF-8{option}.") from None
        self.lines_read += text.count("\n")
        return text
