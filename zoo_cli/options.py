"""Arguments that several commands share."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.errors import ZooError
from zoo.files import decode, read_text

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A preset, a model folder, or hf://owner/name.")]
Texts = Annotated[list[str] | None, typer.Argument(metavar="[TEXT]...", help="Read from standard input if not given.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object for each result.")]
Beam = Annotated[int | None, typer.Option(metavar="N", help="Hypotheses kept at each step; 1 is greedy. Default: 4.")]
Fast = Annotated[
    bool, typer.Option("--fast", help="The compiled, reduced-precision engine. It takes seconds to start.")
]
Prefix = Annotated[str | None, typer.Option(metavar="TEXT", help="A T5 task or a Marian tag, put before each input.")]
Context = Annotated[Path | None, typer.Option(metavar="FILE", help="The passage for a reader; - is standard input.")]
Questions = Annotated[list[str] | None, typer.Option("--question", metavar="TEXT", help="For a reader. Repeatable.")]
Data = Annotated[str | None, typer.Option(metavar="NAME", help="A named data set; see `zoo list`.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The encoding of the input, such as cp949 or utf-16.")]
Columns = Annotated[
    str | None, typer.Option(metavar="SOURCE,TARGET", help="A table's two columns, by header or by number from 1.")
]
Delimiter = Annotated[str | None, typer.Option(metavar="CHARACTER", help="What separates a table's columns, or 'tab'.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]


def settings(assignments: list[str] | None, config: Path | None = None, **options: Any) -> dict[str, Any]:
    """Merge a configuration file, `--set` assignments and those `options` that were given; the later wins."""
    merged = _read_config(config) if config else {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise ZooError(f"--set takes KEY=VALUE, as in --set beam=5, and not {assignment!r}.")
        merged[key.strip().replace("-", "_")] = value.strip()
    return merged | {key: value for key, value in options.items() if value is not None}


def decoding(assignments: list[str] | None, **options: Any) -> dict[str, Any]:
    """Like `settings`, for commands that can change only how a model decodes."""
    from zoo import settings as groups

    changes = settings(assignments, **options)
    groups.distribute(changes, groups.Decoding, groups.Answering, groups.Fast)
    return changes


def passage(context: Path | None, encoding: str) -> str:
    """Return the text of --context. Offsets count from after its byte-order mark, and a CRLF is two code points."""
    if context is None:
        raise ZooError("A question needs its passage. Give --context FILE.")
    if str(context) == "-":
        return decode(sys.stdin.buffer.read(), "Standard input", encoding)
    return read_text(context, encoding)


def table_format(encoding: str, columns: str | None, delimiter: str | None) -> dict[str, Any]:
    """Return the keywords that tell the library how to read a table."""
    return {
        "encoding": encoding,
        "columns": [column.strip() for column in columns.split(",")] if columns else None,
        "delimiter": "\t" if delimiter in ("tab", r"\t") else delimiter,
    }


def _read_config(path: Path) -> dict[str, Any]:
    import yaml

    try:
        config = yaml.safe_load(re.sub(r"[\t\xa0]", " ", read_text(path))) or {}  # YAML takes neither for a space
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise ZooError(f"{path} is not YAML or JSON: {problem}") from None
    if not isinstance(config, dict):
        raise ZooError(f"{path} must hold one setting a line, as in `learning_rate: 0.005`.")
    return {str(key).replace("-", "_"): value for key, value in config.items()}
