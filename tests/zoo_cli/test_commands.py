import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests import toy
from zoo.errors import ZooError
from zoo.interface import TextInterface
from zoo.settings import Recipe
from zoo_cli import options
from zoo_cli.results import print_translations

(SOURCE, TARGET), (OTHER_SOURCE, OTHER_TARGET) = toy.UNSEEN[:2]


def test_translate_keeps_lines_in_step_and_standard_error_empty(model_folder):
    done = toy.run("translate", model_folder, input=f"\ufeff\r\n{SOURCE}\r\n\n***\n{OTHER_SOURCE}")
    assert (done.stdout, done.stderr) == (f"\n{TARGET}\n\n***\n{OTHER_TARGET}\n", "")


def test_translate_answers_each_line_as_it_arrives_and_survives_a_closed_pipe(model_folder):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(toy.command("chat", model_folder), encoding="utf-8", **pipes) as process:
        print(SOURCE, file=process.stdin, flush=True)
        assert process.stdout.readline() == f"{TARGET}\n"
        process.stdout.close()
        print(SOURCE, file=process.stdin)
        process.stdin.close()
        assert process.stderr.read() == ""
        assert process.wait() != 0


def test_json_with_alignments_and_a_warning_for_a_cut_result(model_folder):
    done = toy.run(
        "translate", model_folder, "바다 별.", "강아지 바다 나무 하늘 별.", "--json", "--align", "--set=max_length=4"
    )
    whole, cut = map(json.loads, done.stdout.splitlines())
    assert (whole["text"], whole["truncated"], cut["truncated"]) == ("star sea.", False, True)
    assert [target for _, target in whole["alignment"]] == [0, 1]
    assert "line 2 was cut" in done.stderr


def test_help_and_list_start_no_tensorflow():
    script = "import sys; sys.modules.update(tensorflow=None, keras=None); from zoo_cli.main import main; main()"
    for arguments, expected in (
        (["--help"], "translate"),
        (["list"], "bahdanau"),
        (["list"], "chat-ko"),
        (["list", "en-fr"], "What it is bad at"),
        (["list", "luong-dot"], "half_window"),
    ):
        assert expected in subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["translate", "m", "a", "--set", "baem=2"], "Did you mean 'beam'"),
        (["train", "bahdanau", "--out", "o", "--config", "none.yaml"], "none.yaml: No such file"),
        (["list", "badanau"], "Did you mean 'bahdanau'"),
        (["list", "en-fx"], "Did you mean 'en-fr'"),
    ],
)
def test_a_mistake_gets_a_line_or_two(arguments, message, tmp_path):
    done = toy.run(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) <= 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("translate transformer-tiny a", "Train it first"),
        ("translate en-fr a --beam 0", "beam=0"),
        ("translate squad-reader a", "This model is a reader"),
        ("train en-fx --out run --data multi30k", "Did you mean 'en-fr'"),
        ("serve en-fx --port 0 --rest-port 0", "Did you mean 'en-fr'"),
        ("train bahdanau --out run --data multi30", "Did you mean 'multi30k'"),
        ("evaluate en-fr --data multi30k --test-target a.txt", "--test-target needs --test"),
    ],
)
def test_a_mistake_that_only_the_library_can_see(arguments, message, command):
    with pytest.raises(ZooError, match=message):
        command(*arguments.split())


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_no_server(closed_port):
    done = toy.run("query", "toy", "a", "--server", closed_port, "--timeout=0.5")
    assert done.returncode == 1
    assert "zoo serve" in done.stderr


@pytest.mark.parametrize("line", ["translate hf://owner/name a", "train bahdanau --data multi30k --out run"])
def test_no_network(line, closed_port, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    environment |= dict.fromkeys(("https_proxy", "HF_ENDPOINT"), f"http://{closed_port}")
    done = toy.run(*line.split(), cwd=tmp_path, env=environment | dict.fromkeys(("ZOO_DATA", "HF_HOME"), "cache"))
    *_, cause, remedy = done.stderr.splitlines()
    assert done.returncode == 1
    assert cause.startswith("zoo: Could not download")
    assert "network" in remedy
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff# 내 설정\r\nlearning-rate: 5e-3\r\n\r\nepochs:\xa03\r\n",
        '\ufeff{\r\n\t"learning_rate":0.005,\r\n\t"epochs":\t3\r\n}',
    ],
)
def test_settings_as_people_save_them(content, tmp_path):
    path = tmp_path / "내 설정.txt"
    path.write_bytes(content.encode())
    assert Recipe().updated(**options.settings(["seed = 2"], path)) == Recipe(learning_rate=0.005, epochs=3, seed=2)
    path.write_bytes(content.encode("utf-16"))
    with pytest.raises(ZooError, match=r"line 1,.*Save it as UTF-8\.$"):  # --encoding is for the text alone
        options.settings(None, path)


@pytest.mark.parametrize(
    ("reply", "warning"), [("***", "line 1 lacks 🦊 and 25."), ("Hello!", "")], ids=["copies", "chats"]
)
def test_only_a_translator_is_expected_to_keep_numbers_and_symbols(reply, warning, capsys):
    class Scripted(TextInterface):
        def run(self, signature, inputs):
            return [{"text": np.array([reply.encode()], object), "score": np.zeros(1), "truncated": np.zeros(1)}]

    print_translations(Scripted(), iter([["25 🦊"]]), as_json=False)
    assert capsys.readouterr().err.strip().removeprefix("zoo: the translation of ") == warning
