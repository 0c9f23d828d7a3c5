"""The attention of one sentence, as plain arrays with their tokens."""

import base64
import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo import viewer
from zoo.errors import ZooError
from zoo.files import PathLike, write_atomically
from zoo.tokens import WORD_MARK

KINDS = ["cross_attention", "encoder_attention", "decoder_attention"]
KINDS += ["question_to_context", "context_to_question", "context_to_context", "pointers"]  # a reader's


@dataclass(frozen=True)
class AttentionMaps:
    """`weights` holds an array [L, H, Q, M] for each of the `KINDS` that the model has.

    For a reader, the source is the question, the text is the answer, and the target tokens are the answer's window.
    """

    source: str
    text: str
    source_tokens: list[str]
    target_tokens: list[str]
    weights: dict[str, np.ndarray]
    truncated: bool = False

    def __post_init__(self) -> None:
        for kind, padded in self.weights.items():
            queries, keys = self.axes(kind)
            self.weights[kind] = padded[:, :, : len(queries), : len(keys)]

    @classmethod
    def from_outputs(cls, source: str, outputs: dict[str, Any]) -> "AttentionMaps":
        """Read one row of the `attention` signature's outputs."""
        reads = "answer" in outputs
        sides = ("question", "context") if reads else ("source", "target")
        source_tokens, target_tokens = (list(filter(None, outputs[f"{side}_tokens"])) for side in sides)
        return cls(
            source,
            outputs["answer" if reads else "text"],
            source_tokens,
            target_tokens,
            {kind: outputs[kind] for kind in KINDS if kind in outputs},
            bool(outputs["truncated"]),
        )

    def axes(self, kind: str) -> tuple[list[str], list[str]]:
        """Return the tokens of the queries and of the keys.

        A decoder's row is named for the token that it predicts, and its keys for the tokens that it has read.
        """
        source, target = self.source_tokens, self.target_tokens
        return {
            "cross_attention": (target, source),
            "encoder_attention": (source, source),
            "decoder_attention": (target, ["<s>", *target][: len(target)]),
            "question_to_context": (source, target),
            "context_to_question": (target, source),
            "context_to_context": (target, target),
            "pointers": ([WORD_MARK + "start", WORD_MARK + "end"], target),
        }[kind]

    def to_json(self) -> dict[str, Any]:
        """Return the form that the viewer reads: each weight is one byte, in steps of 1/255."""
        kinds = {
            kind: {
                "shape": weights.shape,
                "queries": self.axes(kind)[0],
                "keys": self.axes(kind)[1],
                "weights": base64.b64encode(np.rint(np.nan_to_num(weights) * 255).astype("uint8").tobytes()).decode(),
            }
            for kind, weights in self.weights.items()
        }
        return {"source": self.source, "text": self.text, "kinds": kinds}

    def _repr_html_(self) -> str:
        """In a notebook, show the viewer."""
        page = html.escape(viewer.page(self.to_json()))
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="width:100%;height:44em;border:0"></iframe>'

    def save(self, path: PathLike, kind: str | None = None) -> None:
        """Write the viewer as a .html file, or a .png or .svg picture of every head of one `kind`."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in (".html", ".png", ".svg"):
            raise ZooError(f"Cannot write {path}. End its name in .html, .png or .svg.")
        if not self.target_tokens:
            raise ZooError("A text without words is not read, so it has no attention. Give a sentence.")
        if suffix == ".html":
            write_atomically(path, viewer.page(self.to_json()))
            return
        kind = next((each for each in self.weights if kind in (None, each, each.removesuffix("_attention"))), kind)
        if kind not in self.weights:
            raise ZooError(f"This model has no {kind}. It has: {', '.join(self.weights)}.")
        from zoo import plots

        write_atomically(path, plots.render(plots.attention_grid(self.weights[kind], *self.axes(kind)), suffix[1:]))
