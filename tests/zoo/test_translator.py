import json
import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests import toy
from zoo.interface import MAX_BYTES
from zoo.verbatim import missing

SOURCE, TARGET = toy.UNSEEN[0]


def test_blank_lines_stay_in_place_and_symbols_gain_no_words(translator):
    results = translator.translate(["", SOURCE, "   ", "\u3000\t", "***", "🦊 7.", SOURCE, ""])
    assert results == ["", TARGET, "", "", "***", "🦊 7.", TARGET, ""]
    assert not any(result.truncated for result in results)
    assert translator.translate([]) == []


def test_a_paragraph_is_translated_sentence_by_sentence(translator):
    assert translator.translate(" ".join(toy.SOURCES[:5])) == " ".join(translator.translate(toy.SOURCES[:5]))


def test_decomposed_and_oddly_spaced_text_gives_the_same_result(translator):
    odd = "\ufeff " + unicodedata.normalize("NFD", SOURCE).replace(" ", "\u00a0\r\n")
    assert translator.translate(odd).score == translator.translate(SOURCE).score


@given(st.lists(st.one_of(st.sampled_from(toy.SOURCES), st.text(max_size=30)), min_size=1, max_size=5))
def test_a_result_is_one_line_and_ignores_its_neighbours(translator, texts):
    for text, result in zip(texts, translator.translate(texts), strict=True):
        alone = translator.translate(text)
        assert (result, result.truncated) == (alone, alone.truncated)
        assert result.score == pytest.approx(alone.score, abs=1e-4)
        assert len(result.splitlines()) <= 1


def test_many_lines_come_back_in_order(translator):
    assert translator.translate(toy.SOURCES * 12) == translator.translate(toy.SOURCES) * 12


def test_new_lengths_trace_nothing_new(translator):
    for length in range(1, 81, 4):
        translator.translate("별 " * length)
    assert translator.pipeline.signatures["serving_default"].experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    ("source", "output", "lost"),
    [
        ("Order 9055512 costs 1,300,447 won.", "Commande 9 055 512 : 1.300.447원", []),
        ("Order 9055512 costs 1,300,447 won.", "Commande 905512 : 1 300 44 wons", ["9055512", "1,300,447"]),
        ("100 cats", "1000 chats", ["100"]),
        ("In room 12 300 people sang at 10:30.", "Salle 12, 300 personnes ont chanté à 10 h 30.", []),
        ("2 dogs came on 03/05.", "Deux chiens sont venus le 5 mars.", []),
        ("A 🦊, a 🦊 and a ❤️ “here”…", "Un renard et un ❤ ici", ["🦊"]),
    ],
)
def test_what_an_output_lacks(source, output, lost):
    assert missing(source, output) == lost


def test_a_very_long_sentence_is_read_to_its_end(translator):
    result = translator.translate("강아지 바다 " * 1500 + "고양이 " * 40)
    assert "cat" in result[-40:]
    assert len(result.split()) > 150


def test_text_past_the_limit_is_refused_by_the_library_and_bounded_by_the_graph(translator):
    with pytest.raises(zoo.ZooError, match="100,000 bytes"):
        translator.translate("a" * (MAX_BYTES["text"] + 1))
    outputs, enormous = translator.run(
        "serving_default", {"text": [b"\xff\xfe", SOURCE.encode(), b"*" * 50 * MAX_BYTES["text"]]}
    )
    assert outputs["truncated"].tolist() + enormous["truncated"].tolist() == [False, False, True]
    assert len(enormous["text"][0]) < 1.1 * MAX_BYTES["text"]
    assert outputs["text"][1].decode() == TARGET


def test_an_output_cut_short_is_marked_and_n_best_is_ranked(model_folder):
    cut, whole = zoo.load(model_folder, max_length=4, n_best=3).translate(["강아지 바다 나무 하늘 별.", "바다 별."])
    assert (cut.truncated, whole.truncated) == (True, False)
    texts, scores = zip(*whole.alternatives, strict=True)
    assert texts[0] == whole == "star sea."
    assert len(set(texts)) == 3
    assert list(scores) == sorted(scores, reverse=True)


def test_seeded_samples_vary_by_input_but_not_by_batch(model_folder, translator):
    sampler = zoo.load(model_folder, temperature=3, sampling_seed=7)
    samples = sampler.translate(toy.SOURCES)
    assert samples != translator.translate(toy.SOURCES)
    assert samples[::-3] == sampler.translate(toy.SOURCES[::-3])


def test_attention_is_that_of_the_winning_output(translator):
    maps, _, blank = translator.attention([SOURCE, "강아지 바다 나무 하늘 별 사과 고양이.", ""])
    source, target = (np.array(translator.model.tokenizer.encode([text])) for text in (SOURCE, TARGET))
    assert maps.text == TARGET
    assert maps.target_tokens == translator.model.tokenizer.pieces(target[0])
    for kind, forced in translator.model.network.attention_maps(source, target).items():
        np.testing.assert_allclose(maps.weights[kind], forced[0], atol=1e-5)
        np.testing.assert_allclose(maps.weights[kind].sum(axis=-1), 1, atol=1e-5)
    assert not np.triu(maps.weights["decoder_attention"], 1).any()
    assert blank.source_tokens == blank.target_tokens == []


def test_embeddings(translator):
    vectors = translator.embed([SOURCE, "", toy.SOURCES[1]])
    summary = translator.model.network.encode(np.array(translator.model.tokenizer.encode([SOURCE]))).summary
    np.testing.assert_allclose(vectors[0], summary[0], atol=1e-5)
    assert not vectors[1].any()
    assert translator.embed(SOURCE).shape == (48,)


def test_alignments_find_the_reversed_order(translator):
    sources, targets = zip(*toy.UNSEEN, ("", "dog."), strict=True)
    *found, blank = translator.align(sources, targets)
    right = [source + target == len(links) - 1 for links in found for source, target in links]
    assert np.mean(right) > 0.8
    assert blank == []


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("weights.safetensors", lambda content: content[:-100], "cut short"),
        ("tokenizer.model", lambda content: content[:1000], "damaged"),
        ("model.json", lambda content: content[:20], "damaged"),
        ("model.json", lambda content: json.dumps(json.loads(content) | {"format": 2}).encode(), "Upgrade"),
        ("model.json", lambda content: content.replace(b'"width": 48', b'"width": 64'), "does not fit"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(model_folder, tmp_path, file, damage, message):
    copy = shutil.copytree(model_folder, tmp_path / "copy")
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(copy)
