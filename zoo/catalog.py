"""The catalog: every architecture as data. Reading it imports no Keras."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from zoo.errors import ZooError, unknown
from zoo.settings import (
    BertSettings,
    BidafSettings,
    LuongSettings,
    ModelSettings,
    Recipe,
    RecurrentSettings,
    TransformerSettings,
)

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class Architecture:
    """A named model, with the recipe that trains it well.

    `model` is an `EncoderDecoder` subclass or, for the task "answer", a `Reader` subclass; or its "module:Class" path.
    It is called with `settings`. An `imported` architecture starts from a checkpoint, and its recipe fine-tunes.
    """

    name: str
    model: "str | Callable[[Any], keras.Model]"
    settings: ModelSettings
    recipe: Recipe
    summary: str = ""
    paper: str = ""
    task: str = "translate"
    imported: bool = False


_CATALOG: dict[str, Architecture] = {}


def register(architecture: Architecture) -> None:
    """Add an architecture, which can then be trained, loaded, exported and served by name."""
    if architecture.name in _CATALOG:
        raise ZooError(f"The catalog already has an architecture named {architecture.name!r}. Choose another name.")
    _CATALOG[architecture.name] = architecture


def architectures() -> list[Architecture]:
    """Return the architectures that train from nothing, in the order of registration."""
    return [each for each in _CATALOG.values() if not each.imported]


def names(imported_too: bool = False) -> list[str]:
    """Return the architectures' names."""
    return [name for name, each in _CATALOG.items() if imported_too or not each.imported]


def find(name: str) -> Architecture:
    """Return the architecture of that name."""
    if name not in _CATALOG:
        raise unknown("architecture", name, names())
    return _CATALOG[name]


def build(name: str, /, *, dtype: str = "float32", **settings: Any) -> "keras.Model":
    """Return a Keras model with fresh weights of `dtype`; `settings` override the catalog's."""
    import keras

    architecture = find(name)
    model = resolve_name(architecture.model) if isinstance(architecture.model, str) else architecture.model
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(dtype)
    try:
        return model(architecture.settings.updated(**settings))
    finally:
        keras.config.set_dtype_policy(policy)


_RECURRENT = {"width": 192, "encoder_layers": 2, "dropout": 0.2}
_RECURRENT_RECIPE = Recipe(learning_rate=0.006, weight_decay=0.3)

for _cell, _paper in (("lstm", "Sutskever et al. 2014"), ("gru", "Cho et al. 2014")):
    register(
        Architecture(
            f"seq2seq-{_cell}",
            "zoo.models.seq2seq:Seq2seq",
            RecurrentSettings().updated(cell=_cell, **_RECURRENT),
            _RECURRENT_RECIPE,
            "No attention: the encoder's last state is the only context",
            _paper,
        )
    )

register(
    Architecture(
        "bahdanau",
        "zoo.models.bahdanau:Bahdanau",
        RecurrentSettings(cell="gru").updated(**_RECURRENT),
        _RECURRENT_RECIPE,
        "Additive attention from the previous decoder state",
        "Bahdanau et al. 2015",
    )
)

for _name, _settings, _summary in (
    ("dot", LuongSettings(score="dot"), "Global attention, dot-product scores"),
    ("general", LuongSettings(score="general"), "Global attention, bilinear scores"),
    ("concat", LuongSettings(score="concat"), "Global attention, additive scores"),
    ("local-m", LuongSettings(window="monotonic"), "A window that follows the output position"),
    ("local-p", LuongSettings(window="predicted"), "A Gaussian window at a predicted position"),
):
    register(
        Architecture(
            f"luong-{_name}",
            "zoo.models.luong:Luong",
            _settings.updated(**_RECURRENT),
            _RECURRENT_RECIPE,
            _summary,
            "Luong et al. 2015",
        )
    )

for _name, _shape, _recipe, _summary in (
    (
        "tiny",
        TransformerSettings(width=128, feed_forward_width=256, encoder_layers=4, decoder_layers=4, dropout=0.15),
        Recipe(),
        "Minutes on a CPU",
    ),
    (
        "small",
        TransformerSettings(width=256, feed_forward_width=1024, encoder_layers=6, decoder_layers=2, dropout=0.2),
        Recipe(epochs=20, batch_tokens=4096, learning_rate=0.005),
        "A deep encoder and a shallow, quick decoder",
    ),
    (
        "base",
        TransformerSettings(
            vocabulary_size=32000, width=512, feed_forward_width=2048, heads=8, encoder_layers=6, decoder_layers=6
        ),
        Recipe(epochs=20, batch_tokens=8192, learning_rate=0.002),
        "The paper's size, for a GPU and a large corpus",
    ),
):
    register(
        Architecture(
            f"transformer-{_name}",
            "zoo.models.transformer:Transformer",
            _shape,
            _recipe,
            _summary,
            "Vaswani et al. 2017",
        )
    )

for _name, _summary in (("bidaf", "A reader with two-way attention"), ("bidaf-self", "The same, with self-attention")):
    register(
        Architecture(
            _name,
            "zoo.models.bidaf:Bidaf",
            BidafSettings(width=128, cell="gru", decoder_layers=2, dropout=0.1, feed_forward_width=256).updated(
                heads=2, self_attention=_name == "bidaf-self"
            ),
            Recipe(epochs=4, batch_tokens=8192, learning_rate=0.004, embedding_rate=0, label_smoothing=0),
            _summary,
            "Seo et al. 2017",
            task="answer",
        )
    )

_FINE_TUNING = Recipe(epochs=2, batch_tokens=1024, optimizer="adam", embedding_rate=0, weight_decay=0, validations=4)
for _name, _rate in (("marian", 5e-5), ("t5", 1e-3)):
    register(
        Architecture(
            _name,
            "zoo.models.transformer:Transformer",
            TransformerSettings(),
            _FINE_TUNING.updated(learning_rate=_rate),
            imported=True,
        )
    )
register(
    Architecture(
        "bert",
        "zoo.models.bert:Bert",
        BertSettings(norm="layer", norm_placement="after", bias=True),
        _FINE_TUNING.updated(learning_rate=7e-5, batch_tokens=2048, warmup=0.1, label_smoothing=0),
        task="answer",
        imported=True,
    )
)
