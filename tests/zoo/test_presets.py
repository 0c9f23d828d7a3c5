import numpy as np
import pytest

import training
import zoo
from tests import toy
from zoo.presets import presets
from zoo.weights import read_arrays, values_of

PINNED = {
    "multi30k-en-de": {
        "A man rides a horse.": "Ein Mann reitet auf einem Pferd.",
        "Two dogs are playing in the snow.": "Zwei Hunde spielen im Schnee.",
    },
    "en-fr": {"Where is the station?": "Où est la gare ?", "I have 250 books 😊": "J'ai 250 livres 😊"},
    "en-fr-bahdanau": {
        "She has a red car and a black cat.": "Elle a une voiture rouge et un chat noir.",
        "Where is the station?": "Où est la gare ?",
    },
    "ko-en": {"톰은 학생이야.": "Tom is a student.", "고마워.": "Thanks.", ">>ko<< Thank you.": "고마워."},
    "en-ko": {"Tom is a student.": "톰은 학생이야.", "Thank you.": "고마워."},
    "chat-ko": {"오늘 너무 피곤해": "푹 쉬세요.", "내일 시험이야": "컨디션 조절 하세요."},
}


@pytest.mark.parametrize("name", PINNED)
def test_pinned_outputs(name):
    assert zoo.load(name).translate(list(PINNED[name])) == list(PINNED[name].values())


def test_the_readers_pinned_answers():
    passage = "Hangul is the Korean alphabet. King Sejong created it in 1443."
    answers = zoo.load("squad-reader").answer(["Who created Hangul?", "When was Hangul created?"], passage)
    assert answers == ["King Sejong", "1443"]


def test_a_shrunk_lexicon_serves_the_fast_engine():
    assert zoo.load("en-ko", fast=True).translate("Tom is a student.") == PINNED["en-ko"]["Tom is a student."]


def test_all_are_pinned_and_fit_their_budget():
    assert set(presets()) == {*PINNED, "squad-reader"}
    assert sum(each.megabytes for each in presets().values()) < 35


def test_a_users_own_model_comes_first_and_a_typo_gets_a_hint(model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo.shrink(model_folder, "en-fr")
    assert toy.accuracy(zoo.load("en-fr")) > 0.9
    with pytest.raises(zoo.ZooError, match="Did you mean 'chat-ko'"):
        zoo.load("chat-kr")


def test_shrinking_keeps_the_weights_to_eight_bits_and_overwrites_nothing(model_folder, translator, tmp_path):
    small = zoo.load(zoo.shrink(model_folder, tmp_path, beam=2))
    assert read_arrays(tmp_path / "weights.safetensors")[0]["embedding.table"].dtype == "int8"
    assert small.model.decoding.beam == 2
    found = values_of(small.model.network)
    for name, expected in values_of(translator.model.network).items():
        np.testing.assert_allclose(found[name], expected, atol=np.abs(expected).max() / 250)
    with pytest.raises(zoo.ZooError, match="holds other files"):
        zoo.shrink(model_folder, model_folder)


def test_a_preset_is_fine_tuned_by_its_name(corpus, tmp_path, no_pictures):
    training.train("ko-en", tmp_path, train=corpus, minutes=1e-6)
    assert zoo.load(tmp_path).translate("톰은 학생이야.") == PINNED["ko-en"]["톰은 학생이야."]
