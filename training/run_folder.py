"""A run's claim on its --out folder: one run, one process at a time, and nothing finished is overwritten."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from training.examples import CACHE_FILES
from zoo.errors import ZooError
from zoo.files import read_text, write_atomically

RECORD, CACHE = "run.json", ".tokens"


@contextmanager
def claim(out: Path, run: dict[str, Any]) -> Iterator[dict[str, Any] | None]:
    """Hold `out` for the run with these settings. Yield its result if it has finished already."""
    if out.is_file():
        raise ZooError(f"{out} is a file. Choose a new or empty folder for --out.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock", timeout=0).acquire()
    except Timeout:
        raise ZooError(f"Another process is training in {out}. Wait for it, or choose another --out.") from None
    with lock:
        if not (out / RECORD).exists():
            if any(not path.name.startswith(".") for path in out.iterdir()):
                raise ZooError(f"{out} holds other files. Choose a new or empty folder for --out.")
            discard_cache(out)  # of a run that never began, and perhaps of other text
            yield None
            return
        try:
            record = json.loads(read_text(out / RECORD))
            earlier, result = record["run"], record["result"]
        except (ValueError, KeyError, TypeError):
            raise ZooError(f"{out / RECORD} is not the record of a run. Choose another --out.") from None
        for key, value in run.items():
            if earlier.get(key, value) != value:
                raise ZooError(
                    f"{out} holds a different run: its {key} is {earlier[key]}, not {value}. "
                    "Choose another --out, or repeat the first command to resume."
                )
        for draft in out.glob(".*.part"):  # a killed run's half-written files
            draft.unlink()
        yield result


def discard_cache(out: Path) -> None:
    """Delete the run's tokenised text, and nothing else that its folder may hold."""
    for name in CACHE_FILES:
        (out / CACHE / name).unlink(missing_ok=True)
    with suppress(OSError):
        (out / CACHE).rmdir()


def record(out: Path, run: dict[str, Any], result: dict[str, Any] | None = None) -> None:
    """Note in `out` that the run has begun or, with its `result`, that it has finished."""
    write_atomically(out / RECORD, json.dumps({"run": run, "result": result}, indent=2, ensure_ascii=False) + "\n")
