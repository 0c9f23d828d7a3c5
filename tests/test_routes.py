"""Text that trips translators up, given to a real model through the library, the command and gRPC."""

import json
import re
import shutil
import unicodedata

import pytest

import serving
import zoo
from tests import toy
from zoo.presets import preset_folders

SENTENCES = ["Dr. Lee waves.", "A boy swims.", "Two dogs bark."]
SHORT, LONG = "Go.", "I saw a dog and a cat in the old garden " * 6
NUMBERS, SYMBOLS = "Order 9055512 costs 1,300,447 won.", "Zoë feeds a 🦊 in Łódź."
HARD = "I have " + " and ".join(str(number * 987654321) for number in range(1, 6))
COMPOSED = "강아지가 뛴다, said Zoë."
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
ENDLESS = "I saw a dog and " * 600 + "the red car"
LINES = ["", SHORT, "", "", "   ", "***", "7.", LONG, " ".join(SENTENCES), NUMBERS, SYMBOLS, HARD, COMPOSED]
LINES += [DECOMPOSED, "red\rcar", "blue\u2028sky", ENDLESS, *SENTENCES, ""]


def as_records(results):
    return [
        {key: getattr(each, key) for key in ("text", "score", "truncated", "missing", "invented")} for each in results
    ]


def through_command(*arguments):
    done = toy.run(*arguments, "--json", input="".join(f"{line}\n" for line in LINES))
    assert f"line {LINES.index(HARD) + 1} lacks" in done.stderr
    return [{"missing": [], "invented": []} | json.loads(line) for line in done.stdout.splitlines()]


def test_every_route_gives_the_right_outcome(tmp_path):
    folder = shutil.copytree(preset_folders()["en-fr"], tmp_path / "내 모델")
    model = zoo.load(folder)
    expected = as_records(model.translate(LINES))
    routes = [through_command("translate", folder)]
    serving.export(folder, tmp_path / "models")
    shutil.rmtree(folder)  # an export stands alone, wherever it is moved
    with serving.Server(shutil.move(tmp_path / "models", tmp_path / "moved"), port=0, rest_port=0) as server:
        client = serving.Client("내-모델", server.address)
        routes += [as_records(client.translate(LINES)), through_command("query", "내-모델", "--server", server.address)]
        routes += [as_records(map(client.translate, LINES))]  # with no neighbours
    for records in routes:
        assert records == [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in expected]

    found = dict(zip(LINES, expected, strict=True))
    text = {line: record["text"] for line, record in found.items()}
    assert [bool(each["text"]) for each in expected] == [bool(line.strip()) for line in LINES]
    assert (text["***"], text["7."]) == ("***", "7.")
    assert text[" ".join(SENTENCES)] == " ".join(text[each] for each in SENTENCES)
    assert found[DECOMPOSED]["score"] == pytest.approx(found[COMPOSED]["score"], abs=1e-4)
    assert text[DECOMPOSED] == text[COMPOSED] == unicodedata.normalize("NFC", text[COMPOSED])
    assert "rouge" in text[ENDLESS][-80:]
    assert "Łódź" in text[SYMBOLS] or found[SYMBOLS]["invented"]
    for line, things in ((NUMBERS, ["9055512", "1,300,447"]), (SYMBOLS, ["🦊"])):
        joined = re.sub(r"[,. ]", "", text[line])
        assert found[line]["missing"] == [each for each in things if each.replace(",", "") not in joined]
