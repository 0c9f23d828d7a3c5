"""`zoo export`, `zoo serve` and `zoo query`."""

import logging
import signal
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import serving
from zoo.errors import ZooError, unknown
from zoo.presets import preset_folders
from zoo_cli import options
from zoo_cli.options import AsJson, Beam, Context, Encoding, Fast, Model, Prefix, Questions, Set, Texts
from zoo_cli.results import print_answers, print_embeddings, print_translations
from zoo_cli.terminal import inputs, note, start_keras


def export(
    model: Model,
    to: Annotated[Path, typer.Option(metavar="REPOSITORY", help="The folder that TF Serving reads.")],
    name: Annotated[str | None, typer.Option(help="The name to serve it under. Default: the folder's.")] = None,
    beam: Beam = None,
    fast: Fast = False,
    target: Annotated[
        str | None, typer.Option(metavar="VERSION|gpu", help="With --fast: the TF Serving it is for. Default: 2.20.")
    ] = None,
    prefix: Prefix = None,
    assignments: Set = None,
) -> None:
    """Publish a text-in, text-out SavedModel as REPOSITORY/NAME/<next version>."""
    decoding = options.decoding(assignments, beam=beam, prefix=prefix, target=target)
    start_keras()
    print(serving.export(model, to, name, fast=fast, **decoding))
    if fast:
        note(serving.requirements(decoding.get("target")))


def serve(
    served: Annotated[str, typer.Argument(metavar="REPOSITORY|MODEL", help="Exported models, or one model.")],
    host: Annotated[str, typer.Option(help="0.0.0.0 lets in anyone who can reach this machine.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="For gRPC. 0 takes a free one.")] = 8500,
    rest_port: Annotated[int, typer.Option(min=0, max=65535, help="For REST and metrics.")] = 8501,
    certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate, for TLS.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's PEM key.")] = None,
    queue_length: Annotated[int, typer.Option(min=1, help="Small requests that may wait; more are refused.")] = 128,
    fast: Fast = False,
    prefix: Prefix = None,
) -> None:
    """Serve models as TF Serving does, without Docker."""
    start_keras()
    from zoo import loading
    from zoo.text.fast_engine import this_machine

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(served)
        if loading.is_model(served):
            decoding = options.decoding(None, prefix=prefix, target=this_machine() if fast else None)
            serving.export(served, scratch, fast=fast, **decoding)
            folder = Path(scratch)
        elif not folder.exists() and len(folder.parts) == 1:
            raise unknown("repository or model", served, preset_folders())
        elif fast or prefix:
            raise ZooError("A repository is served as it was exported. Give --fast and --prefix to `zoo export`.")
        log = logging.getLogger("serving")
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False
        with serving.Server(
            folder, host, port, rest_port, certificate=certificate, key=key, queue_length=queue_length
        ) as server:
            wait = wait_for_stop_signal()
            note(f"Serving {', '.join(server.models)}: gRPC on {server.address}, REST on {server.rest_address}")
            wait()
            note("Finishing the requests in hand.")


def query(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The served model.")],
    texts: Texts = None,
    context: Context = None,
    questions: Questions = None,
    server: Annotated[str, typer.Option(metavar="HOST:PORT", help="The gRPC address.")] = "localhost:8500",
    version: Annotated[int | None, typer.Option(min=0, help="Default: the newest.")] = None,
    label: Annotated[str | None, typer.Option(help="A version's label in models.config.")] = None,
    embed: Annotated[bool, typer.Option("--embed", help="Print sentence vectors.")] = False,
    attention: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw one TEXT's attention.")] = None,
    timeout: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="For each chunk of the input.")] = 60,
    tls: Annotated[bool, typer.Option("--tls", help="Encrypt, trusting the public authorities.")] = False,
    ca_certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="Encrypt, trusting this PEM.")] = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Ask TF Serving or `zoo serve` over gRPC."""
    if (texts or embed) and (questions or context) or bool(context) > bool(questions):
        raise ZooError("Give either TEXT or, for a reader, --question and --context.")
    passage = options.passage(context, encoding) if questions else None
    with serving.Client(
        name, server, version=version, label=label, timeout=timeout, tls=tls, ca_certificate=ca_certificate
    ) as client:
        if attention:
            if len(asked := questions or texts or []) != 1:
                raise ZooError("--attention draws one sentence. Give exactly one TEXT or --question.")
            maps = client.attention(asked[0], passage)
            maps.save(attention)
            print(maps.text)
        elif questions and passage is not None:
            print_answers(client, questions, passage, as_json)
        else:
            (print_embeddings if embed else print_translations)(client, inputs(texts, encoding), as_json)


def wait_for_stop_signal() -> Callable[[], object]:
    """Catch SIGINT and SIGTERM from now on. Return a function that waits for one."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop.wait
