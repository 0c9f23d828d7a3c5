import csv
import functools
import gzip
import http.server
import io
import json
import threading
import tracemalloc
import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from training.data import datasets
from training.data.corpus import Corpus, FileFormat, clean, read_corpus, read_pairs, read_test_set
from training.data.parallel import ParallelText
from zoo.errors import ZooError
from zoo.files import stream_lines

PAIRS = [
    ("Hello, world.", "안녕, 세상."),
    ('She said "no".', '그녀는 "아니"라고 했다.'),
    ("Wait; then go.", "기다렸다가 가."),
    ("I have 3 cats", "고양이가 3마리 있다"),
]


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def raw(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


FILES = {
    "clean.tsv": raw(PAIRS),
    "windows.tsv": "\ufeff" + raw(PAIRS).replace("\n", "\r\n"),
    "decomposed.tsv": unicodedata.normalize("NFD", raw(PAIRS)),
    "no final break.txt": raw(PAIRS).rstrip(),
    "blank rows.tsv": "\n" + raw(PAIRS).replace("\n", "\n\t\n\n"),
    "tatoeba.txt": raw((*pair, "CC-BY 2.0 (France) Attribution: #1") for pair in PAIRS),
    "spreadsheet.tsv": table([("EN", "Ko"), *PAIRS], delimiter="\t"),
    "all quoted.tsv": table(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "plain.csv": table(PAIRS),
    "semicolons.csv": table([("영어", "한국어"), *PAIRS], delimiter=";"),
    "excel.csv": "sep=;\r\n" + table(PAIRS, delimiter=";"),
    "title.csv": table([("Sentences, March",), (), ("Source", "Target"), *PAIRS]),
    "title with comma.csv": "Sentences, March\n" + table([("Source", "Target"), *PAIRS]),
    "padded title.csv": table([("My corpus", ""), ("", ""), *PAIRS]),
    "index.csv": table([("", "first", "second"), *((index, *pair) for index, pair in enumerate(PAIRS))]),
    "numbered.tsv": raw((str(index), *pair) for index, pair in enumerate(PAIRS)),
    "chat.csv": table([("Q", "A", "label"), *((*pair, 0) for pair in PAIRS)]),
    "notes.csv": table([("note", "TARGET", "source"), *(("checked", target, source) for source, target in PAIRS)]),
    "line breaks.csv": table((source.replace(" ", "\n", 1), target) for source, target in PAIRS),
    "line breaks.tsv": table(((source.replace(" ", "\n", 1), target) for source, target in PAIRS), delimiter="\t"),
    "trailing tabs.tsv": raw((*pair, "", "") for pair in PAIRS),
    "keys.jsonl": "".join(json.dumps({"target": target, "source": source}) + "\n" for source, target in PAIRS),
    "nested.jsonl": "".join(json.dumps({"id": 1, "translation": {"en": en, "ko": ko}}) + "\n\n" for en, ko in PAIRS),
}


def written(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them_give_the_same_pairs(name, tmp_path):
    assert read_corpus(written(tmp_path, name, FILES[name])).pairs == PAIRS
    assert read_corpus(written(tmp_path, f"{name}.gz", gzip.compress(FILES[name].encode()))).pairs == PAIRS


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Stop', "Halt"), ('now"', "jetzt"), ("go", "los")],
        [('"Yes."', '"Ja."'), ("No.", "Nein.")],
        [('a 5" nail', "ein Nagel"), ('"Hi," he said.', "Hallo")],
    ],
)
def test_quotation_marks_in_a_plain_tsv_are_text(pairs, tmp_path):
    assert read_corpus(written(tmp_path, "quotes.tsv", raw(pairs))).pairs == pairs


SENTENCES = st.text(st.sampled_from("ab 가,;\"'\n\u2028"), max_size=12).map(lambda text: f"word {text}")


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, pairs, delimiter):
    path = written(
        tmp_path_factory.getbasetemp(), "any.csv", table([("source", "target"), *pairs], delimiter=delimiter)
    )
    assert read_corpus(path).pairs == [(clean(source), clean(target)) for source, target in pairs]


def test_only_line_feeds_end_lines_and_blank_pairs_go_whole(tmp_path):
    source = written(tmp_path, "a", "red\rcar\n\nblue\u2028sky\n")
    corpus = read_corpus(source, written(tmp_path, "b", "rotes Auto\r\nzwei\r\nblauer\tHimmel\r\n\r\n"))
    assert corpus.pairs == [("red car", "rotes Auto"), ("blue sky", "blauer Himmel")]
    assert corpus.dropped.total() == 1


LINES = st.text(st.sampled_from("a가 \t\r\x0b\x0c\x1c\x85\u2028\u2029"), max_size=4)


@given(st.lists(st.tuples(LINES, LINES), min_size=2, max_size=8), st.sampled_from(["\n", "\r\n"]))
def test_two_files_stay_in_step_whatever_their_lines_hold(tmp_path_factory, pairs, ending):
    files = [
        written(tmp_path_factory.getbasetemp(), f"side {side}", "".join(pair[side] + ending for pair in pairs))
        for side in (0, 1)
    ]
    corpus, whole = read_corpus(*files), [pair for pair in pairs if all(map(str.strip, pair))]
    assert corpus.pairs == [tuple(" ".join(side.split()) for side in pair) for pair in whole]
    assert corpus.dropped.total() == len(pairs) - len(whole)


def test_unequal_files_are_refused_with_both_counts(tmp_path):
    with pytest.raises(ZooError, match="a has 2 lines and .*b has 3 lines"):
        read_corpus(written(tmp_path, "a", "x\ny\n"), written(tmp_path, "b", "x\ny\nz\n"))


@pytest.mark.parametrize(("encoding", "line"), [("cp949", 2), ("utf-16", 1)])
def test_another_encoding_is_named_and_not_guessed(tmp_path, encoding, line):
    path = written(tmp_path, "old.tsv", ("source\ttarget\n" + raw(PAIRS)).encode(encoding))
    with pytest.raises(ZooError, match=rf"old.tsv, line {line},.*--encoding"):
        read_corpus(path)
    assert read_corpus(path, form=FileFormat(encoding)).pairs == PAIRS


def test_ambiguous_columns_name_the_option_that_chooses(tmp_path):
    path = written(tmp_path, "three.tsv", raw([("en", "de", "ko"), *((en, "Hallo", ko) for en, ko in PAIRS)]))
    with pytest.raises(ZooError, match="--columns"):
        read_corpus(path)
    assert read_corpus(path, form=FileFormat(columns=["EN", "ko"])).pairs == PAIRS
    assert read_corpus(path, form=FileFormat(columns=["3", "1"])).pairs == [(ko, en) for en, ko in PAIRS]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("one.txt", "just text\nand more\nlines, here\nfour\nfive", "--train-target"),
        ("quote.csv", 'a,b\n"open,c\nd,e\n', "line 2"),
        ("broken.jsonl", '{"a": "b", "c": "d"}\n[1]\n', "line 2"),
        ("mac.tsv", "a\tb\rc\td\r", "CR alone"),
        ("unmarked.tsv", "one\teins\n".encode("utf-16-le"), "--encoding"),
        ("both.csv", "a,b;c\nd,e;f\n", "--delimiter"),
        ("sheet.XLSX", b"PK\3\4\xff", "Save it as UTF-8 text or CSV"),
        ("cut.tsv.gz", gzip.compress(b"a\tb\n" * 99)[:-9], "gzip"),
    ],
)
def test_unreadable_files_get_the_cause(tmp_path, name, content, message):
    with pytest.raises(ZooError, match=message):
        read_corpus(written(tmp_path, name, content))


def test_a_later_table_with_the_languages_the_other_way_round_is_read_in_the_first_ones_direction(tmp_path):
    train = written(tmp_path, "train.csv", table([("en", "ko"), *PAIRS]))
    valid = written(tmp_path, "valid.csv", table([("KO", "EN"), *(pair[::-1] for pair in PAIRS)]))
    form = FileFormat()
    assert [read_corpus(path, form=form).pairs for path in (train, valid)] == [PAIRS, PAIRS]


def test_a_key_that_the_first_record_lacks_keeps_its_place(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"ko": "별"}\n{"en": "sea", "ko": "바다"}\n', "utf-8")
    assert read_corpus(tmp_path / "a.jsonl").pairs == [("sea", "바다")]


def test_memory_does_not_hold_the_training_text(tmp_path):
    line = "\t".join(["word " * 200] * 2)
    (tmp_path / "a.tsv").write_text("".join(f"{number} {line}\n" for number in range(2000)))
    tracemalloc.start()
    text = ParallelText([read_pairs(tmp_path / "a.tsv", tmp_path / "a.tsv")], Counter())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(text) == 2000
    assert peak < (tmp_path / "a.tsv").stat().st_size / 2


def test_several_references(tmp_path):
    files = [written(tmp_path, name, text) for name, text in (("s", "a\nb\nc"), ("r1", "x\ny\n\n"), ("r2", "z\n\n\n"))]
    test_set = read_test_set(files[0], files[1:])
    assert (test_set.references, test_set.dropped.total()) == ([["x", "z"], ["y"]], 1)


def test_held_out_sources_are_not_trained_on():
    rest, held = Corpus([(f"s{index % 50}", f"t{index}") for index in range(200)]).hold_out(5)
    assert (len(rest.pairs), len(held.pairs)) == (180, 20)
    assert not {source for source, _ in rest.pairs} & {source for source, _ in held.pairs}


def test_streamed_lines_survive_any_chunking():
    class Trickle(io.BytesIO):
        def read1(self, size):
            return self.read(2)

    parts = stream_lines(Trickle("\ufeff가나\r\n\n다\u2028라".encode()), "input", "utf-8", 100)
    assert sum(parts, []) == ["가나", "", "다\u2028라"]


def test_multi30k(real_data):
    splits = datasets.load("multi30k-de-en")
    assert (len(splits.train.pairs), len(splits.valid.sources), len(splits.test.sources)) == (29000, 1014, 1000)


@pytest.mark.parametrize("name", ["tatoeba-ko-en", "tatoeba-en-ko", "tatoeba-en-fr"])
def test_tatoeba_splits_share_no_source(real_data, name):
    splits = datasets.load(name)
    assert len(splits.test.sources) > 250
    assert not {source for source, _ in splits.train.pairs} & {*splits.valid.sources, *splits.test.sources}


def test_the_chatbot_file_needs_no_options(real_data):
    assert len(read_corpus(real_data / "chatbot_ko/ChatbotData.csv").pairs) == 11823


def test_a_download_with_the_wrong_checksum_is_not_kept(tmp_path, monkeypatch):
    written(tmp_path, "kor.txt", "not the real file")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        monkeypatch.setenv("ZOO_DATA", str(tmp_path / "data"))
        monkeypatch.setitem(datasets._SOURCES, "tatoeba_kor", f"http://127.0.0.1:{site.server_port}")
        with pytest.raises(ZooError, match="checksum"):
            datasets.load("tatoeba-ko-en")
        site.shutdown()
    assert not (tmp_path / "data/tatoeba_kor/kor.txt").exists()
