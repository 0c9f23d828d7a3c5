"""`zoo translate`, `chat`, `answer`, `embed`, `attention` and `align`: a model, run in this process."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import zoo
from zoo.errors import ZooError
from zoo_cli import options
from zoo_cli.options import (
    AsJson,
    Beam,
    Columns,
    Context,
    Delimiter,
    Encoding,
    Fast,
    Model,
    Prefix,
    Questions,
    Set,
    Texts,
)
from zoo_cli.results import print_answers, print_embeddings, print_translations
from zoo_cli.terminal import inputs, note, start_keras

if TYPE_CHECKING:
    from zoo.local_model import LocalModel


def translate(
    model: Model,
    texts: Texts = None,
    beam: Beam = None,
    fast: Fast = False,
    prefix: Prefix = None,
    assignments: Set = None,
    align: Annotated[bool, typer.Option("--align", help="With --json: add word alignments.")] = False,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Translate. Line N of the output belongs to line N of the input."""
    if align and not as_json:
        raise ZooError("--align adds a key to the JSON output. Give --json too.")
    translator = _load(model, assignments, fast, beam=beam, prefix=prefix)
    print_translations(translator, inputs(texts, encoding), as_json, translator.align if align else None)


def chat(model: Model, beam: Beam = None, assignments: Set = None, as_json: AsJson = False) -> None:
    """Reply to each line that you type. Each line stands alone. End with Ctrl-D."""

    def typed() -> Iterator[list[str]]:
        print("> ", end="", file=sys.stderr, flush=True)
        for lines in inputs(None, "utf-8"):
            yield lines
            print("> ", end="", file=sys.stderr, flush=True)

    print_translations(
        _load(model, assignments, beam=beam), typed() if sys.stdin.isatty() else inputs(None, "utf-8"), as_json
    )


def answer(
    model: Model,
    context: Context = None,
    questions: Questions = None,
    fast: Fast = False,
    assignments: Set = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Find the span of a passage that answers a question."""
    if not questions:
        raise ZooError("Give a --question, and its passage as --context FILE.")
    passage = options.passage(context, encoding)
    print_answers(_load(model, assignments, fast, reads=True), questions, passage, as_json)


def embed(model: Model, texts: Texts = None, encoding: Encoding = "utf-8", as_json: AsJson = False) -> None:
    """Print the encoder's vector for each text."""
    print_embeddings(_load(model), inputs(texts, encoding), as_json)


def attention(
    model: Model,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="One sentence or, for a reader, a question.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .html viewer, or a .png or .svg picture.")],
    kind: Annotated[
        str | None, typer.Option(help="What a picture shows: cross, encoder, decoder, pointers, ...")
    ] = None,
    context: Context = None,
    beam: Beam = None,
    prefix: Prefix = None,
    assignments: Set = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Translate a sentence or answer a question, and draw where the model looked."""
    passage = options.passage(context, encoding) if context else None
    maps = _load(model, assignments, beam=beam, prefix=prefix).attention(text, passage)
    maps.save(out, kind)
    if maps.truncated:
        note("zoo: the sentence or its translation was cut at a limit. Give one sentence.")
    print(maps.text)


def align(
    model: Model,
    pairs: Annotated[Path, typer.Argument(metavar="FILE", help="A table of pairs, or a file of sources.")],
    targets: Annotated[Path | None, typer.Argument(metavar="[TARGETS]", help="The targets, by line.")] = None,
    gold: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Print the error rate against these links: i-j sure, ipj possible."),
    ] = None,
    gold_from: Annotated[int, typer.Option(metavar="0|1", help="The number of the first word in --gold.")] = 0,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
    delimiter: Delimiter = None,
) -> None:
    """Link the words of given pairs. Prints source-target word numbers from 0, a line for each pair."""
    from training import links
    from training.data.corpus import FileFormat, read_pairs

    read = list(read_pairs(pairs, targets, FileFormat(**options.table_format(encoding, columns, delimiter))))
    gold_links = links.read_gold(gold, read, gold_from) if gold else None
    found = _load(model).align([source for source, _ in read], [target for _, target in read])
    if gold_links is not None:
        print(f"Alignment error rate: {links.alignment_error_rate(found, gold_links):.4f}")
        return
    for line in found:
        print(*(f"{source}-{target}" for source, target in line))


def _load(
    model: str, assignments: list[str] | None = None, fast: bool = False, reads: bool = False, **chosen: Any
) -> "LocalModel":
    decoding = options.decoding(assignments, **chosen)
    start_keras(threaded=fast or reads)
    return zoo.load(model, fast, **decoding)
