"""Small checkpoints that `transformers` builds in the published layouts, and its own results on them."""

import io
import json
import shutil
import sys
import unicodedata

import numpy as np
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

import serving
import training
import zoo
from tests import toy, toy_reading
from tests.serving.stock import operations_missing_from_stock_server, run_in_stock_tensorflow
from zoo.loading import open_model
from zoo.settings import NEAR_HORIZON
from zoo.tokens import END, START, UNKNOWN

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

SOURCES, TARGETS = (list(side) for side in zip(*toy.UNSEEN[:6], strict=True))
SHAPE = {"d_model": 16, "d_ff": 24, "d_kv": 6, "num_heads": 2, "num_layers": 2, "decoder_start_token_id": 0}
SHAPE |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 10}


def learn_pieces(path, texts, **ids):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, vocab_size=40, hard_vocab_limit=False, minloglevel=2, **ids
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(number) for number in range(len(processor))]


def saved(folder, model_class, config):
    """Every weight is random, and large enough to matter."""
    torch.manual_seed(0)
    model = model_class(config).eval()
    for name, weight in model.state_dict().items():
        if "embed_positions" not in name:
            weight.normal_(1 if "norm.weight" in name.lower() else 0, 0.4)
    model.save_pretrained(folder)
    return model


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marian")
    pieces = [
        piece
        for side, texts in zip(("source", "target"), zip(*toy.TRAINING, strict=True), strict=True)
        for piece in learn_pieces(folder / f"{side}.spm", texts)[3:]
        if piece != "▁별"  # vocab.json lacks some pieces of the published models too
    ]
    ids = {piece: n for n, piece in enumerate(dict.fromkeys(["</s>", "<unk>", *pieces, ">>eng<<", ">>deu<<", "<pad>"]))}
    (folder / "vocab.json").write_text(json.dumps(ids))
    tokenizer = transformers.MarianTokenizer(
        *(str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    )
    tokenizer.save_pretrained(folder)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.MarianConfig(
        **{f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in sizes.items()},
        **dict.fromkeys(("pad_token_id", "decoder_start_token_id"), ids["<pad>"]),
        vocab_size=len(ids),
        d_model=16,
        activation_function="swish",
        scale_embedding=True,
        eos_token_id=0,
        forced_eos_token_id=None,
    )
    return folder, saved(folder, transformers.MarianMTModel, config), tokenizer


@pytest.fixture(scope="module", params=["relu", "gated-gelu"])
def t5(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("t5")
    pieces = learn_pieces(folder / "spiece.model", map(" ".join, toy.TRAINING), pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = transformers.T5Tokenizer.from_pretrained(folder, extra_ids=2)
    if request.param != "relu":
        tokenizer.save_pretrained(folder)  # adds tokenizer.json
    options = {"feed_forward_proj": request.param, "tie_word_embeddings": request.param == "relu"}
    config = transformers.T5Config(vocab_size=len(pieces) + 5, **SHAPE, **options)
    return folder, saved(folder, transformers.T5ForConditionalGeneration, config), tokenizer


@pytest.fixture(scope="module", params=["bert", "distilbert"])
def bert(tmp_path_factory, request):
    folder, cased = tmp_path_factory.mktemp("bert"), request.param == "distilbert"
    letters = "abcdefghijklmnopqrstuvwxyzTWSBNYLCPé.?!'東京제주강아지고양이거북" + unicodedata.normalize("NFD", "제주")
    words = ["The", "the", "lives", "live", "in", "does", "Where", "where", "##ork", "fox", "dog", "cat"]
    pieces = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{x}" for x in letters), *words]
    tokenizer = transformers.BertTokenizer({piece: n for n, piece in enumerate(pieces)}, do_lower_case=not cased)
    tokenizer.save_pretrained(folder)
    if cased:
        (folder / "tokenizer.json").unlink()
        (folder / "vocab.txt").write_text("\n".join(pieces) + "\n", "utf-8")
        config = transformers.DistilBertConfig(vocab_size=len(pieces), dim=16, hidden_dim=24, n_layers=2, n_heads=2)
        return folder, saved(folder, transformers.DistilBertForQuestionAnswering, config), tokenizer
    shape = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(pieces), max_position_embeddings=128, **shape)
    return folder, saved(folder, transformers.BertForQuestionAnswering, config), tokenizer


def assert_same_translator(checkpoint, prefix, tmp_path):
    folder, theirs, tokenizer = checkpoint
    zoo.import_model(folder, tmp_path / "imported", prefix=prefix, beam=1, max_length=12)
    ours = zoo.load(tmp_path / "imported")
    pieces, vocabulary = ours.pipeline.pieces, tokenizer.get_vocab()
    ids = np.array([vocabulary.get(piece.replace("▁>>", ">>"), tokenizer.unk_token_id) for piece in pieces])
    listed = (ids != tokenizer.unk_token_id) | (np.arange(len(ids)) == UNKNOWN)
    emitted = [n for n in np.flatnonzero(listed) if n not in ours.model.tokenizer.banned]
    assert UNKNOWN in emitted
    for source, target in zip(SOURCES, TARGETS, strict=True):
        batch = tokenizer(f"{prefix} {source}", text_target=f"{target} {target}", return_tensors="pt")
        source_ids = ours.model.tokenizer.encode([f"{prefix} {source}"])
        target_ids = ours.model.tokenizer.target.encode([f"{target} {target}"])
        assert (ids[source_ids].tolist(), ids[target_ids].tolist()) == (batch.input_ids.tolist(), batch.labels.tolist())
        logits = np.asarray(ours.model.network((np.int32(source_ids), np.int32(target_ids))))
        np.testing.assert_allclose(logits[..., emitted], theirs(**batch).logits.detach()[..., ids[emitted]], atol=1e-3)

        banned = sorted(set(range(theirs.config.vocab_size)) - set(ids[emitted]))
        greedy = theirs.generate(
            batch.input_ids, num_beams=1, max_new_tokens=12, min_new_tokens=1, suppress_tokens=banned
        )
        own = [ids[pieces.index(piece)] for piece in ours.attention(source).target_tokens]
        assert own == greedy[0, 1:].tolist()
        assert ours.translate(source) == " ".join(tokenizer.decode(greedy[0], skip_special_tokens=True).split())
    return ours


def test_marian_matches_and_a_tag_holds_for_all_of_its_line(marian, tmp_path):
    ours = assert_same_translator(marian, ">>eng<<", tmp_path)
    german = zoo.load(marian[0], prefix=">>deu<<", beam=1, max_length=12)
    line = " ".join(SOURCES[:2])
    assert ours.translate(f">>deu<< {line}").score == pytest.approx(german.translate(line).score, abs=1e-5)
    assert ours.translate(line).score != pytest.approx(german.translate(line).score, abs=1e-5)
    with pytest.raises(zoo.ZooError, match="Did you mean '>>deu<<'"):
        zoo.load(marian[0], prefix=">>de<<").translate(line)


def test_the_unknown_token_is_emitted_and_stands_for_no_text(marian):
    model = zoo.load(marian[0], beam=1, max_length=3)
    bias = model.model.network.embedding.output_bias
    bias.assign(bias + 100 * np.eye(bias.shape[0], dtype="float32")[UNKNOWN])
    maps = model.attention(SOURCES[0])
    assert (maps.target_tokens, maps.text) == (["<unk>"] * 3, "")


def test_t5_matches(t5, tmp_path):
    assert_same_translator(t5, "dog cat", tmp_path)


def test_marian_fine_tunes_and_is_served(marian, corpus, tmp_path, no_pictures):
    settings = {"learning_rate": 0.02, "embedding_rate": 1, "dropout": 0, "validations": 1, "prefix": ">>eng<<"}
    result = training.train(
        marian[0], tmp_path / "run", train=corpus, epochs=6, settings=settings | {"precision": "float32"}
    )
    assert open_model(tmp_path / "run").decoding.horizon == NEAR_HORIZON
    assert result["loss"] < 2  # guessing among its 50 tokens scores about 4
    assert not operations_missing_from_stock_server(serving.export(tmp_path / "run", tmp_path / "models"))
    with serving.Server(tmp_path / "models", port=0, rest_port=0) as server:
        assert serving.Client("run", server.address).translate(SOURCES) == zoo.load(tmp_path / "run").translate(SOURCES)


def test_a_pickled_checkpoint_gives_the_same_weights_and_needs_the_extra(marian, tmp_path, monkeypatch):
    folder = shutil.copytree(marian[0], tmp_path / "old", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(marian[1].state_dict(), folder / "pytorch_model.bin")
    for found, expected in zip(*(open_model(each).network.weights for each in (folder, marian[0])), strict=True):
        np.testing.assert_array_equal(found, expected)
    torch.save({"weight": shutil.rmtree}, folder / "pytorch_model.bin")
    with pytest.raises(zoo.ZooError, match="more than weights"):
        open_model(folder)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(zoo.ZooError, match=r"\.\[torch\]"):
        open_model(folder)


@pytest.mark.parametrize(
    "change",
    [{"model_type": "bart"}, {"activation_function": "mish"}, {"normalize_before": True}, {"decoder_layers": 1}],
    ids=str,
)
def test_what_is_not_supported_is_refused_by_name(marian, change, tmp_path):
    folder = shutil.copytree(marian[0], tmp_path / "changed")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(zoo.ZooError, match="bart|mish|normalize_before|decoder.layers.1"):
        open_model(folder)


def test_bert_matches_in_tokens_offsets_and_probabilities_and_is_served(bert, tmp_path):
    folder, theirs, tokenizer = bert
    zoo.import_model(folder, tmp_path / "reader")
    ours = zoo.load(tmp_path / "reader")
    wordpiece = ours.model.tokenizer

    @given(
        st.lists(st.sampled_from([*"aé É.'東제\t\n\u00a0🦊\u200b\0", "The", "York", "제주", "cat"]), max_size=12).map(
            "".join
        )
    )
    def same_tokens(text):
        expected = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        found = wordpiece.locate(["fox", text, ""])[1]
        assert [wordpiece.vocabulary[token] for token in found.ids] == expected.tokens()
        assert list(zip(found.starts, found.ends, strict=True)) == expected.offset_mapping

    same_tokens()
    question, context = "Where does the fox live?", "The fox lives in New York."
    batch = tokenizer(
        question, context, return_tensors="pt", return_token_type_ids="Distil" not in type(theirs).__name__
    )
    outputs, in_passage = theirs(**batch), [0, *range(batch.sequence_ids().index(1), batch.input_ids.shape[1])]
    expected = torch.stack([outputs.start_logits, outputs.end_logits], 1)[..., in_passage].log_softmax(-1).detach()
    asked, passage = (each.ids for each in wordpiece.locate([question, context]))
    found = ours.model.network((np.int32([[*asked, END, 0, 0]]), np.int32([[START, *passage, END, 0]])))
    np.testing.assert_allclose(found[..., :-1], expected, atol=1e-4)

    awkward = unicodedata.normalize("NFD", "\ufeff🦊 제주  é東京\r\n") * 40
    assert not operations_missing_from_stock_server(serving.export(tmp_path / "reader", tmp_path / "models"))
    with serving.Server(tmp_path / "models", port=0, rest_port=0) as server:
        answer = serving.Client("reader", server.address).answer(question, awkward)
    assert answer == awkward[answer.start : answer.end] == ours.answer(question, awkward) != ""
    if found := run_in_stock_tensorflow(tmp_path / "models/reader/1", question=[question], context=[awkward]):
        assert found["outputs"] == [answer]


def test_an_encoder_answers_only_after_fine_tuning(bert, tmp_path):
    folder = shutil.copytree(bert[0], tmp_path / "encoder", ignore=shutil.ignore_patterns("*.safetensors"))
    bert[1].base_model.save_pretrained(folder)
    with pytest.raises(zoo.ZooError, match="Fine-tune it first"):
        zoo.load(folder)
    settings = {"learning_rate": 0.01, "embedding_rate": 1, "dropout": 0, "validations": 1, "precision": "float32"}
    result = training.train(
        folder, tmp_path / "run", train=toy_reading.write(tmp_path / "a.json", 200), epochs=2, settings=settings
    )
    assert result["loss"] < 3  # a blank head scores about 4
    assert zoo.load(tmp_path / "run", no_answer=False).answer("Where?", "The fox lives in Paris.")
