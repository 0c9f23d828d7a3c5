"""`zoo list`, `zoo import` and `zoo shrink`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.errors import unknown
from zoo_cli import options
from zoo_cli.options import AsJson, Beam, Prefix, Set
from zoo_cli.terminal import print_json, print_table, start_keras


def list_(
    name: Annotated[
        str | None, typer.Argument(metavar="[ARCH|PRESET]", help="Show this one's settings, or its model card.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the trained presets, architectures and data sets."""
    from training.data.datasets import DATASETS, QUESTION_SETS
    from zoo import catalog
    from zoo.presets import preset_folders, presets
    from zoo.settings import decoding_of

    folders = preset_folders()
    if name in folders:
        card = (folders[name] / "README.md").read_text("utf-8")
        print_json({"preset": name, "card": card}) if as_json else print(card, end="")
    elif name:
        if name not in catalog.names(imported_too=True):
            raise unknown("architecture or preset", name, [*catalog.names(), *folders])
        found = catalog.find(name)
        settings = [
            {"setting": key, "default": getattr(group, key), "meaning": field.description}
            for group in (found.settings, found.recipe, decoding_of(found.task)())
            for key, field in type(group).model_fields.items()
        ]
        _print_records(settings, as_json)
    else:
        trained = [{"preset": each.name, "mb": each.megabytes, "summary": each.summary} for each in presets().values()]
        architectures = [
            {
                "architecture": each.name,
                "layers": f"{each.settings.encoder_layers}+{each.settings.decoder_layers}",
                "width": each.settings.width,
                "summary": each.summary,
                "paper": each.paper,
            }
            for each in catalog.architectures()
        ]
        _print_records(trained, as_json)
        _print_records(architectures, as_json)
        if not as_json:
            print("Data sets:", ", ".join([*DATASETS, *QUESTION_SETS]))


def _print_records(records: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        for record in records:
            print_json(record)
    elif records:
        print_table([[key.upper() for key in records[0]], *(list(map(str, each.values())) for each in records)])
        print()


def shrink(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Becomes the smaller model folder.")],
    beam: Beam = None,
    assignments: Set = None,
) -> None:
    """Copy a model with its weights in int8, a quarter of the size, as the presets are."""
    decoding = options.decoding(assignments, beam=beam)
    start_keras()
    import zoo

    print(zoo.shrink(model, out, **decoding))


def import_(
    checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT", help="hf://owner/name, or a checkpoint folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Becomes the model folder.")],
    prefix: Prefix = None,
    assignments: Set = None,
) -> None:
    """Write a pretrained Marian, T5, BERT or DistilBERT checkpoint as an ordinary model folder."""
    decoding = options.decoding(assignments, prefix=prefix)
    start_keras()
    import zoo

    print(zoo.import_model(checkpoint, out, **decoding))
