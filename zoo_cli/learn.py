"""`zoo train` and `zoo evaluate`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from zoo.cores import FEW_CORES, cores
from zoo.files import read_lines
from zoo_cli import options
from zoo_cli.options import AsJson, Beam, Columns, Data, Delimiter, Encoding, Fast, Prefix, Set
from zoo_cli.terminal import note, print_json, print_table, start_keras

_TABLE = "a TSV, CSV or JSON Lines table of pairs, a file of sources, or SQuAD-format JSON"
_SCORES = {"bleu": "BLEU", "chrf": "chrF", "em": "EM", "f1": "F1"}


def train(
    model: Annotated[str, typer.Argument(metavar="ARCH|MODEL", help="An architecture, or a model to fine-tune.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Becomes the model folder. TensorBoard reads it too.")],
    data: Data = None,
    train: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help=f"Training text: {_TABLE}. Repeatable.")
    ] = None,
    train_target: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="The targets of --train, by line.")
    ] = None,
    valid: Annotated[Path | None, typer.Option(metavar="FILE", help="Validation text. Default: held out.")] = None,
    valid_target: Annotated[Path | None, typer.Option(metavar="FILE", help="The targets of --valid, by line.")] = None,
    task: Annotated[
        str | None, typer.Option(metavar="translate|chat", help="Default: translate. A reader needs none.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="Fit the whole run into this time.")] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="Passes over the text. Default: the recipe's.")
    ] = None,
    prefix: Prefix = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, in YAML or JSON.")] = None,
    assignments: Set = None,
    watch: Annotated[Path | None, typer.Option(metavar="FILE", help="Sentences to follow in TensorBoard.")] = None,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
    delimiter: Delimiter = None,
    as_json: AsJson = False,
) -> None:
    """Train a model. The same command again resumes an interrupted run."""
    started = time.monotonic()
    settings = options.settings(assignments, config, prefix=prefix)
    watched = list(read_lines(watch, encoding)) if watch else []
    start_keras(threaded=cores() > FEW_CORES)
    import training

    result = training.train(
        model,
        out,
        data=data,
        train=train,
        train_target=train_target,
        valid=valid,
        valid_target=valid_target,
        task=task,
        minutes=minutes,
        epochs=epochs,
        settings=settings,
        watch=watched,
        started=started,
        **options.table_format(encoding, columns, delimiter),
    )
    if as_json:
        print_json({"model": str(out)} | result)
    elif result:
        print(
            f"{out}: validation",
            ", ".join(f"{name} {result[key]:.1f}" for key, name in _SCORES.items() if key in result),
        )


def evaluate(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Presets, model folders, or hf://owner/name.")
    ],
    data: Data = None,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help=f"Test text: {_TABLE}.")] = None,
    test_target: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="The targets of --test, by line. Repeatable.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a comparison, as HTML and JSON.")] = None,
    predictions: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a reader's answers by id.")] = None,
    beam: Beam = None,
    fast: Fast = False,
    prefix: Prefix = None,
    assignments: Set = None,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
    delimiter: Delimiter = None,
    as_json: AsJson = False,
) -> None:
    """Score models by BLEU and chrF, or readers by exact match and F1."""
    keywords = options.table_format(encoding, columns, delimiter) | options.decoding(
        assignments, beam=beam, prefix=prefix
    )
    start_keras(threaded=fast)
    import training

    results = training.evaluate(
        *models,
        data=data,
        test=test,
        test_targets=test_target or (),
        report=report,
        predictions=predictions,
        fast=fast,
        **keywords,
    )
    if as_json:
        for result in results:
            print_json(result)
    else:
        first = results[0]
        keys = [key for key in _SCORES if key in first]
        rows = [[each["model"], *(f"{each[key]:.2f}" for key in keys)] for each in results]
        print_table([["MODEL", *map(str.upper, keys)], *rows])
        if "bleu" in first:
            dropped = f" ({first['dropped']:,} more were blank on a side, or had stray cells)" * bool(first["dropped"])
            note(f"{first['sentences']:,} sentences{dropped}. BLEU: {first['bleu_signature']}")
        else:
            note(f"{first['questions']:,} questions, scored by the rules of {first['rules']}.")
    if report:
        note(f"Wrote {report / 'report.html'}")
