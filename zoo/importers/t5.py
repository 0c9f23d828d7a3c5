"""T5 and Flan-T5 (Raffel et al. 2020; Chung et al. 2022)."""

import base64
from typing import Any

from zoo.importers.checkpoint import Checkpoint, Converted
from zoo.importers.vocabularies import MARKERS, Model, read_model, renumbered
from zoo.settings import NEAR_HORIZON, Decoding, TransformerSettings
from zoo.text.tokenizer import Tokenizer


def convert(checkpoint: Checkpoint, prefix: str) -> Converted:
    """T5 does not scale its scores or its embeddings. The zoo's layers do, so the weights get the inverse."""
    config, weights = checkpoint.config, checkpoint.weights
    checkpoint.require(config, "architectures", [["T5ForConditionalGeneration"], ["T5WithLMHeadModel"], None])
    projection = config.get("feed_forward_proj", "relu")
    gated, activation = projection.startswith("gated-"), projection.replace("gated-gelu", "gelu_new").split("-")[-1]
    layers = {"encoder": config["num_layers"], "decoder": config.get("num_decoder_layers") or config["num_layers"]}

    table = weights["shared.weight" if "shared.weight" in weights else "encoder.embed_tokens.weight"]
    tokenizer, rows = _tokenizer(checkpoint, len(table))
    scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    outputs = weights.get("lm_head.weight", table) * (config["d_model"] ** -0.5 if scaled else 1)
    tied = checkpoint.embedding(rows, table, outputs)
    checkpoint.discard(r"^(shared|lm_head|(en|de)coder\.embed_tokens)\.weight|EncDecAttention\.relative_attention_bias")

    encoder = {"attention": "SelfAttention"}
    decoder = {"self_attention": "SelfAttention", "cross_attention": "EncDecAttention"}
    feed_forward = {"expand": "wi_0", "gate": "wi_1", "contract": "wo"} if gated else {"expand": "wi", "contract": "wo"}
    for stack, attentions in (("encoder", encoder), ("decoder", decoder)):
        by_distance = weights.pop(f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight")
        checkpoint.renamed[f"{stack}_positions.table"] = by_distance
        checkpoint.norm(f"{stack}_norm", f"{stack}.final_layer_norm")
        for layer in range(layers[stack]):
            ours, theirs = f"{stack}.{layer}", f"{stack}.block.{layer}.layer"
            for place, (role, name) in enumerate(attentions.items()):
                checkpoint.attention(f"{ours}.{role}", f"{theirs}.{place}.{name}", "qkvo", config["d_kv"] ** 0.5)
                checkpoint.norm(f"{ours}.{role}_norm", f"{theirs}.{place}.layer_norm")
            for role, name in feed_forward.items():
                checkpoint.linear(f"{ours}.feed_forward.{role}", f"{theirs}.{len(attentions)}.DenseReluDense.{name}")
            checkpoint.norm(f"{ours}.feed_forward_norm", f"{theirs}.{len(attentions)}.layer_norm")

    settings = TransformerSettings(positions="relative").updated(
        width=config["d_model"],
        heads=config["num_heads"],
        head_width=config["d_kv"],
        feed_forward_width=config["d_ff"],
        encoder_layers=layers["encoder"],
        decoder_layers=layers["decoder"],
        dropout=config.get("dropout_rate", 0.1),
        norm_epsilon=config.get("layer_norm_epsilon", 1e-6),
        activation=checkpoint.activation("feed_forward_proj", activation),
        gated=gated,
        relative_buckets=config.get("relative_attention_num_buckets", 32),
        relative_distance=config.get("relative_attention_max_distance", 128),
        tied_output=tied,
    )
    # Only a translation can go sentence by sentence. A summary or an instruction needs the whole text.
    translates = prefix.lower().lstrip().startswith("translate")
    decoding = Decoding(
        horizon=NEAR_HORIZON,
        prefix=prefix,
        split_sentences=translates,
        copy_symbols=translates,
        max_source_length=512,
        length_ratio=3 if translates else 32,
    )
    return Converted("t5", "translate", settings, Tokenizer(tokenizer), decoding)


def _tokenizer(checkpoint: Checkpoint, size: int) -> tuple[bytes, list[int]]:
    """Return the SentencePiece model, and the checkpoint's row for each of its ids. Sentinels are never emitted."""
    described = checkpoint.json("tokenizer.json", optional=True)
    model = _from_json(checkpoint, described) if described else read_model(checkpoint.file("spiece.model"))
    ids = {each.piece: row for row, each in enumerate(model.pieces)}
    added = {each["content"]: each for each in described.get("added_tokens", ()) if each["content"] not in MARKERS}
    ids |= {piece: each["id"] for piece, each in added.items()}
    spare = {f"<unused_{row}>": row for row in sorted(set(range(size)) - set(ids.values()))}
    pieces = {piece: row for piece, row in ids.items() if piece not in MARKERS} | spare
    silent = spare.keys() | {piece for piece, each in added.items() if each["special"]}
    start = checkpoint.config.get("decoder_start_token_id", ids["<pad>"])
    return renumbered(model, list(pieces), added, silent), [
        ids["<pad>"],
        ids["<unk>"],
        start,
        ids["</s>"],
        *pieces.values(),
    ]


def _from_json(checkpoint: Checkpoint, described: dict[str, Any]) -> Any:
    """Current `transformers` saves only tokenizer.json, which holds the same pieces, scores and normalisation."""
    checkpoint.require(described["model"], "type", ["Unigram"])
    normalizer = described.get("normalizer") or {}
    rules = [each.get("precompiled_charsmap") or "" for each in normalizer.get("normalizers", [normalizer])]
    return Model(
        pieces=[{"piece": piece, "score": score} for piece, score in described["model"]["vocab"]],
        normalizer_spec={"precompiled_charsmap": base64.b64decode(max(rules, key=len))},
    )
