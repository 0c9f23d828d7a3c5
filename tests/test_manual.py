"""Runs the manual's code blocks that follow a `<!-- tested: KIND -->` line, and parses all of its other commands."""

import base64
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import serving
import zoo
from tests import toy
from training.data.datasets import DATASETS, QUESTION_SETS
from zoo.settings import Answering, Decoding, Fast, Recipe, distribute
from zoo_cli import demo, options
from zoo_cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
SENTENCE = "강아지가 뛴다."


def blocks(kind):
    pattern = re.compile(rf"<!-- tested: {kind} -->\n```\w+\n(.*?)```", re.DOTALL)
    found = [pytest.param(code, id=page.stem) for page in PAGES for code in pattern.findall(page.read_text("utf-8"))]
    assert found
    return found


@pytest.fixture
def localised(model_folder, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"runs/my-model": str(model_folder), "my-model": "toy"}
    names |= {"localhost:8500": server.address, "localhost:8501": server.rest_address}
    return lambda code: re.sub("|".join(names), lambda found: names[found[0]], code)


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(code, localised, translator, capsys):
    exec(localised(code), {})
    assert translator.translate(SENTENCE) in capsys.readouterr().out


@pytest.mark.parametrize("code", blocks("shell"))
def test_shell_examples(code, localised, translator, program, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    program(code.split()[0])
    printed = subprocess.check_output(["bash", "-ec", localised(code)], encoding="utf-8")
    expected = translator.translate(SENTENCE)
    assert expected in printed or base64.b64encode(expected.encode()).decode() in printed


@pytest.mark.parametrize("code", blocks("reader"))
def test_reader_examples(code, reader_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "passage.txt").write_text("The dog lives in Seoul. The fox lives in New York.")
    command = "bash" if code.startswith("zoo ") else "python", "-c", code.replace("runs/my-reader", str(reader_folder))
    assert subprocess.check_output(command, cwd=tmp_path, text=True).startswith("New York\n")


@pytest.mark.parametrize("code", blocks("plugin"))
def test_an_attention_of_ones_own_trains_and_serves(code, corpus, command, no_pictures):
    Path("cosine.py").write_text(code, "utf-8")
    train = "train", "luong-cosine", "--train", corpus, "--out=runs/cosine", "--epochs=5", *toy.set_options()
    command("--plugin=cosine.py", *train)
    assert toy.run("--plugin=cosine.py", "export", "runs/cosine", "--to=models").stdout == "models/cosine/1\n"
    with serving.Server("models", port=0, rest_port=0) as server:
        client = serving.Client("cosine", server.address)
        assert toy.accuracy(client) >= 0.9
        assert list(client.attention(toy.SOURCES[0]).weights) == ["cross_attention"]


@pytest.mark.parametrize("code", blocks("walk"))
def test_the_readmes_walk_from_a_file_to_a_served_model(code, corpus, command, no_pictures):
    shutil.copy(corpus, "pairs.tsv")
    train, _tensorboard, export, serve, query = (shlex.split(line, comments=True)[1:] for line in code.splitlines())
    command(*train[: train.index("--minutes")], "--epochs=5", *toy.set_options())
    command(*export)
    with serving.Server(serve[1], port=0, rest_port=0) as server:
        assert command(*query, toy.SOURCES[0], "--server", server.address).splitlines()[1] == toy.UNSEEN[0][1]


@pytest.mark.parametrize("code", blocks("presets"))
def test_the_readmes_presets(code, command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("오늘 너무 피곤해\n".encode())))
    printed = [command(*shlex.split(line)[1:]) for line in code.splitlines()]
    assert printed == ["Où est la gare ?\n", "Tom is a student.\n", "푹 쉬세요.\n"]
    assert Path("map.html").exists()


def test_a_short_demo_goes_through_the_whole_loop(command, monkeypatch, no_pictures):
    monkeypatch.setattr(demo, "_TRAINING_PAIRS", 300)
    monkeypatch.setattr(demo, "_UNSEEN_PAIRS", 20)
    monkeypatch.setattr(demo, "_SETTINGS", toy.SETTINGS)
    monkeypatch.setattr(demo, "_free_port", lambda usual: 0)
    asked, answer, *_, score = command("demo", "--exit", "--out=kept").splitlines()
    assert asked.startswith("$ zoo query demo")
    assert re.match(r"(Send|Lend|Pay) \w+ .* won", answer)
    assert "of 20 unseen inputs" in score
    assert Path("kept/models/demo/1/saved_model.pb").exists()


def test_every_command_in_the_manual_and_the_cards_has_real_options_and_settings():
    texts = (page.read_text("utf-8").replace("\\\n", "") for page in [*PAGES, *ROOT.glob("zoo/presets/*/README.md")])
    code = "".join(block for text in texts for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"^(?:\w+=\w+ )?zoo (?:--plugin \S+ )?(.*)", code, re.MULTILINE)
    assert len(lines) > 30
    commands, groups = typer.main.get_command(app).commands, [Recipe, Decoding, Answering, Fast]
    groups += [type(each.settings) for each in zoo.architectures()]
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        parsed = commands[name].make_context(name, arguments).params
        distribute(options.settings(parsed.get("assignments")), *groups)
        assert parsed.get("data") in (None, *DATASETS, *QUESTION_SETS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
