"""Marian, the architecture of the OPUS-MT models (Junczys-Dowmunt et al. 2018; Tiedemann and Thottingal 2020)."""

import re

import numpy as np

from zoo.importers.checkpoint import Checkpoint, Converted
from zoo.importers.vocabularies import MARKERS, read_model, renumbered
from zoo.settings import NEAR_HORIZON, Decoding, TransformerSettings
from zoo.text.tokenizer import Tokenizer
from zoo.tokens import WORD_MARK

_MAPS = "q_proj", "k_proj", "v_proj", "out_proj"
_NEVER = -1e4  # an output bias


def convert(checkpoint: Checkpoint, prefix: str) -> Converted:
    """Norms come after each sublayer, and the decoder starts from the padding token, which it may never emit."""
    config, weights = checkpoint.config, checkpoint.weights
    checkpoint.require(config, "share_encoder_decoder_embeddings", [True])
    checkpoint.require(checkpoint.json("tokenizer_config.json", optional=True), "separate_vocabs", [False])
    checkpoint.require(config, "static_position_embeddings", [True])
    for option in ("normalize_before", "normalize_embedding", "add_final_layer_norm"):
        checkpoint.require(config, option, [False])
    checkpoint.require(config, "decoder_attention_heads", [config["encoder_attention_heads"]])
    checkpoint.require(config, "decoder_ffn_dim", [config["encoder_ffn_dim"]])

    tokenizer, rows, unlisted = _tokenizer(checkpoint)
    table = weights["shared.weight" if "shared.weight" in weights else "encoder.embed_tokens.weight"]
    scale = config["d_model"] ** 0.5 if config.get("scale_embedding") else 1
    tied = checkpoint.embedding(rows, table * scale, weights.get("lm_head.weight", table))
    bias = weights.pop("final_logits_bias", np.zeros(len(table), "float32")).ravel()[rows]
    bias[[0, *unlisted]] = _NEVER  # PAD repeats the row of START, and the unlisted pieces repeat that of <unk>
    checkpoint.renamed["embedding.output_bias"] = bias
    checkpoint.discard(r"^(shared|lm_head|(en|de)coder\.embed_(tokens|positions))\.weight")

    encoder, decoder = {"attention": "self_attn"}, {"self_attention": "self_attn", "cross_attention": "encoder_attn"}
    for stack, attentions in (("encoder", encoder), ("decoder", decoder)):
        for layer in range(config[f"{stack}_layers"]):
            ours, theirs = f"{stack}.{layer}", f"{stack}.layers.{layer}"
            for role, name in attentions.items():
                checkpoint.attention(f"{ours}.{role}", f"{theirs}.{name}", _MAPS)
                checkpoint.norm(f"{ours}.{role}_norm", f"{theirs}.{name}_layer_norm")
            checkpoint.linear(f"{ours}.feed_forward.expand", f"{theirs}.fc1")
            checkpoint.linear(f"{ours}.feed_forward.contract", f"{theirs}.fc2")
            checkpoint.norm(f"{ours}.feed_forward_norm", f"{theirs}.final_layer_norm")

    settings = TransformerSettings(norm="layer", norm_placement="after", norm_epsilon=1e-5, bias=True).updated(
        width=config["d_model"],
        heads=config["encoder_attention_heads"],
        feed_forward_width=config["encoder_ffn_dim"],
        encoder_layers=config["encoder_layers"],
        decoder_layers=config["decoder_layers"],
        dropout=config.get("dropout", 0.1),
        activation=checkpoint.activation("activation_function", config.get("activation_function", "gelu")),
        tied_output=tied,
        output_bias=True,
    )
    decoding = Decoding(horizon=NEAR_HORIZON, prefix=prefix, length_ratio=3, max_length=512)
    return Converted("marian", "translate", settings, tokenizer, decoding)


def _tokenizer(checkpoint: Checkpoint) -> tuple[Tokenizer, list[int], list[int]]:
    """Return the tokenizer, the checkpoint's row for each of its ids, and the ids that vocab.json lacks."""
    config, ids = checkpoint.config, checkpoint.json("vocab.json")
    source, target = (read_model(checkpoint.file(f"{side}.spm")) for side in ("source", "target"))
    # A language tag stands where a word does, so it gets a word's mark.
    tags = {WORD_MARK + piece: row for piece, row in ids.items() if re.fullmatch(">>.+<<", piece)}
    listed = {piece: row for piece, row in ids.items() if piece not in MARKERS and WORD_MARK + piece not in tags} | tags
    cut = dict.fromkeys(each.piece for model in (source, target) for each in model.pieces)
    unlisted = [piece for piece in cut if piece not in listed and piece not in MARKERS]

    start = config.get("decoder_start_token_id", ids["<pad>"])
    rows = [ids["<pad>"], ids["<unk>"], start, ids["</s>"], *listed.values(), *[ids["<unk>"]] * len(unlisted)]
    tokenizer = Tokenizer(*(renumbered(model, [*listed, *unlisted], whole=tags) for model in (source, target)))
    return tokenizer, rows, list(range(len(rows) - len(unlisted), len(rows)))
