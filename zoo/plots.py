"""Still pictures. They use a bundled font, so Hangul and Han are legible on a machine that has no fonts."""

import io
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from noto_cjk_sans_jp_regular import FONT_PATH

from zoo.tokens import WORD_MARK

if TYPE_CHECKING:
    from zoo.maps import AttentionMaps

fontManager.addfont(str(FONT_PATH))
_FONT = FontProperties(family=["DejaVu Sans", FontProperties(fname=str(FONT_PATH)).get_name()], size=8)
_AS_TEXT: dict[str, Any] = {"fontproperties": _FONT, "parse_math": False}

_CELL_INCHES = 0.15
_LARGEST_INCHES = 40
_GAP_CELLS = 1


def attention_grid(weights: np.ndarray, queries: Sequence[str], keys: Sequence[str]) -> Figure:
    """Draw weights [L, H, Q, M] as heat maps: a row of maps for each layer and a column for each head."""
    layers, heads, height, width = weights.shape
    down, across = height + _GAP_CELLS, width + _GAP_CELLS
    gapped = np.pad(weights, ((0, 0), (0, 0), (0, _GAP_CELLS), (0, _GAP_CELLS)), constant_values=np.nan)
    mosaic = gapped.transpose(0, 2, 1, 3).reshape(layers * down, heads * across)[:-_GAP_CELLS, :-_GAP_CELLS]

    cell = min(_CELL_INCHES, _LARGEST_INCHES / max(mosaic.shape))
    style: dict[str, Any] = _AS_TEXT | {"fontsize": 8 * cell / _CELL_INCHES}
    left, top = (0.25 + _text_inches(tokens) for tokens in (queries, keys))
    size = mosaic.shape[1] * cell + left + 0.35, mosaic.shape[0] * cell + top + 0.35
    figure = Figure(size)
    axes = figure.add_axes((left / size[0], 0.35 / size[1], 1 - (left + 0.35) / size[0], 1 - (top + 0.35) / size[1]))
    axes.imshow(mosaic, cmap="magma", vmin=0, vmax=1, interpolation="none", aspect="auto")
    axes.set_axis_off()
    for layer, (row, token) in product(range(layers), enumerate(queries)):
        axes.text(-0.8, layer * down + row, _label(token), ha="right", va="center", **style)
    for head, (column, token) in product(range(heads), enumerate(keys)):
        axes.text(head * across + column, -0.8, _label(token), ha="center", va="bottom", rotation=90, **style)
    if layers * heads > 1:
        for layer in range(layers):
            middle = layer * down + (height - 1) / 2
            axes.text(mosaic.shape[1], middle, f"layer {layer + 1}", va="center", rotation=270, **_AS_TEXT)
        for head in range(heads):
            middle = head * across + (width - 1) / 2
            axes.text(middle, mosaic.shape[0], f"head {head + 1}", ha="center", va="top", **_AS_TEXT)
    return figure


def mean_cross_attention(maps: "AttentionMaps") -> Figure:
    """Draw one map: the mean of all layers' and heads' attention over the source."""
    mean = maps.weights["cross_attention"].mean(axis=(0, 1), keepdims=True)
    return attention_grid(mean, *maps.axes("cross_attention"))


def line_chart(lines: Mapping[str, tuple[Sequence, Sequence]], x_label: str, y_label: str, log: bool = False) -> Figure:
    """Draw named lines, each a sequence of x and one of y."""
    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    handles = [
        axes.plot(x, y, marker="o", markersize=3, linestyle="-" if index < 10 else "--")[0]
        for index, (x, y) in enumerate(lines.values())
    ]
    axes.set(xlabel=x_label, ylabel=y_label, yscale="log" if log else "linear")
    axes.grid(alpha=0.3)
    if len(lines) > 1:
        for text in figure.legend(handles, list(lines), prop=_FONT, loc="outside right upper").get_texts():
            text.set_parse_math(False)
    return figure


def bar_chart(values: Mapping[str, float], label: str) -> Figure:
    """Draw a named bar for each value."""
    figure = Figure((6.4, 0.8 + 0.28 * len(values)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(range(len(values)), list(values.values())), fmt="%.3g", padding=3)
    axes.set_yticks(range(len(values)), list(values), **_AS_TEXT)
    axes.set(xlabel=label, xmargin=0.1)
    axes.invert_yaxis()
    return figure


def render(figure: Figure, image_format: str = "png") -> bytes:
    """Return the figure as a "png" or "svg" file."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an emoji is drawn as a box
        figure.savefig(file, format=image_format, dpi=110)
    return file.getvalue()


def _label(token: str) -> str:
    """A word's first piece goes bare, and the pieces that continue it get a leading dot."""
    if token.startswith(WORD_MARK):
        return token[1:] or "\u2423"
    return f"\u00b7{token}" if token[:1].isalnum() else token


def _text_inches(tokens: Sequence[str]) -> float:
    return max((sum(0.075 if ord(character) < 0x1100 else 0.11 for character in token) for token in tokens), default=0)
