"""Typed settings: the shape of a model, how it is trained, and how it decodes."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, ValidationError, field_validator, model_validator

from zoo.errors import ZooError, unknown

NEAR_HORIZON = 3
"""The fast engine's, since it saves steps, and an imported model's: t5-small often scores a translation higher with
junk repeated after it up to the length limit, and an exact search finds that."""


class Settings(BaseModel):
    """A frozen group of settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def updated(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        for key in changes:
            if key not in type(self).model_fields:
                raise unknown("setting", key, type(self).model_fields)
        try:
            return self.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            problem = error.errors()[0]
            subject = f"Setting {problem['loc'][0]}={problem['input']!r}" if problem["loc"] else "Settings"
            raise ZooError(f"{subject}: {problem['msg'].removeprefix('Value error, ')}.") from None


def distribute(changes: Mapping[str, Any], *groups: type[Settings]) -> list[dict[str, Any]]:
    """Sort flat `changes` into one dictionary for each group of settings."""
    known = [key for group in groups for key in group.model_fields]
    for key in changes:
        if key not in known:
            raise unknown("setting", key, known)
    return [{key: value for key, value in changes.items() if key in group.model_fields} for group in groups]


class ModelSettings(Settings):
    """What every architecture has."""

    vocabulary_size: int = Field(default=8192, ge=5, description="Subwords, shared by source and target")
    width: int = Field(default=256, ge=2, multiple_of=2, description="Size of embeddings and hidden states")
    encoder_layers: int = Field(default=1, ge=1, description="Depth of the encoder")
    decoder_layers: int = Field(default=1, ge=1, description="Depth of the decoder")
    dropout: float = Field(default=0.1, ge=0, lt=1, description="Share of activations dropped in training")


class MultiHeadSettings(ModelSettings):
    """What an architecture with multi-head attention has."""

    heads: int = Field(default=4, ge=1, description="Heads of each multi-head attention")
    feed_forward_width: int = Field(default=512, ge=1, description="Inner size of each feed-forward network")

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads and not getattr(self, "head_width", None):
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class TransformerSettings(MultiHeadSettings):
    """The one Transformer. The defaults are the zoo's own; the other choices are what Marian, T5 and BERT need."""

    head_width: int | None = Field(default=None, ge=1, description="Size of one head, if not width / heads")
    norm: Literal["rms", "layer"] = Field(default="rms", description="Layer normalisation also centres and shifts")
    norm_placement: Literal["before", "after"] = Field(default="before", description="Relative to each sublayer")
    norm_epsilon: float = Field(default=1e-6, gt=0, description="Added to the variance")
    activation: Literal["relu", "gelu", "gelu_tanh", "swish"] = Field(
        default="relu", description="Of the feed-forward networks"
    )
    gated: bool = Field(default=False, description="Multiply the activation by a second linear map")
    bias: bool = Field(default=False, description="Linear maps add a bias")
    positions: Literal["sinusoidal", "relative"] = Field(
        default="sinusoidal", description="Added to the embeddings, or as a bias by distance to the attention scores"
    )
    relative_buckets: int = Field(default=32, ge=8, description="Classes of distance, for relative positions")
    relative_distance: int = Field(default=128, ge=8, description="Distances from here on are all one class")
    tied_output: bool = Field(default=True, description="Score the output with the embedding table")
    output_bias: bool = Field(default=False, description="Add a bias to each token's logit")


class BertSettings(TransformerSettings):
    """A Transformer encoder with learned positions."""

    max_positions: int = Field(default=512, ge=16, description="Tokens of a question and a window together")


class RecurrentSettings(MultiHeadSettings):
    """The recurrent family. `heads` and `feed_forward_width` shape the optional self-attention layer."""

    cell: Literal["lstm", "gru"] = Field(default="lstm", description="The recurrent cell")
    bidirectional: bool = Field(default=True, description="Read the source in both directions")
    reverse_source: bool = Field(default=False, description="A one-directional encoder reads from right to left")
    self_attention: bool = Field(default=False, description="Add a self-attention layer over the encoder's states")

    @model_validator(mode="after")
    def _one_direction_to_reverse(self) -> Self:
        if self.reverse_source and self.bidirectional:
            raise ValueError("reverse_source needs bidirectional=false")
        return self

    @property
    def block(self) -> TransformerSettings:
        """The shape of the self-attention layer."""
        return TransformerSettings(**self.model_dump(include=set(MultiHeadSettings.model_fields)))


class LuongSettings(RecurrentSettings):
    """Luong attention, global or local."""

    score: Literal["dot", "general", "concat"] = Field(default="general", description="The score function")
    window: Literal["global", "monotonic", "predicted"] = Field(
        default="global", description="Where attention may look"
    )
    half_window: int = Field(default=10, ge=1, description="Positions on each side of a local window's centre")


class BidafSettings(RecurrentSettings):
    """The recurrent reader. `decoder_layers` read the passage again after attention."""

    embedding_width: int = Field(default=128, ge=2, description="Size of the embeddings")
    attention: bool = Field(default=True, description="Without it, the passage sees one vector of the question")


class Recipe(Settings):
    """How a model is trained."""

    epochs: int = Field(default=10, ge=1, description="Passes over the corpus, unless the run is given minutes")
    batch_tokens: int = Field(default=2048, ge=16, description="Tokens of one side in a batch, padding included")
    learning_rate: float = Field(default=0.01, gt=0, description="Peak rate; it then falls along a cosine")
    warmup: float = Field(default=0.05, ge=0, lt=1, description="Share of the run in which the rate rises")
    optimizer: Literal["muon", "adam"] = Field(default="muon", description="For hidden matrices; the rest use Adam")
    embedding_rate: float = Field(default=1.0, ge=0, description="Embeddings' share of the rate; 0 freezes them")
    embeddings_from: str | None = Field(
        default=None, description="A model, such as hf://google-t5/t5-small, whose tokenizer and table a bidaf takes"
    )
    weight_decay: float = Field(default=0.1, ge=0, description="Decay of the hidden matrices")
    label_smoothing: float = Field(default=0.1, ge=0, lt=1, description="Probability spread over the whole vocabulary")
    scheduled_sampling: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="Share of decoder inputs that are the model's own guesses, by the run's end",
    )
    r_drop: float = Field(default=0.0, ge=0, description="Pull between two dropout passes; try 2. Doubles the cost")
    both_directions: float = Field(
        default=0.0, ge=0, le=1, description="Share of the run, from its start, that also learns target to source"
    )
    languages: str = Field(
        default="source,target", pattern=r"^[\w-]+,[\w-]+$", description="Their names in the tags of both_directions"
    )
    copy_augmentation: float = Field(
        default=0.0, ge=0, le=1, description="Made-up pairs with numbers, names and emoji, as a share of the corpus"
    )
    teacher: str | None = Field(default=None, description="A model whose translation of each source is learnt too")
    file_weights: list[NonNegativeFloat] = Field(
        default=[], description="How often an epoch has each pair of --data and of each --train, as in 4,1,0.5"
    )
    accumulation: int = Field(default=1, ge=1, description="Batches whose gradients add up to one step")
    averaging: float = Field(
        default=0.0, ge=0, lt=1, description="Keep a moving average of the weights with this decay, such as 0.995"
    )
    max_training_length: int = Field(
        default=256, ge=2, description="Pairs with a longer side, in subwords, are dropped"
    )
    validations: int = Field(default=8, ge=1, description="Validations, spread evenly over the run")
    patience: int = Field(default=3, ge=1, description="Stop after this many validations with no better score or loss")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto", description="Arithmetic of the training step"
    )
    seed: int = Field(default=1, ge=0, lt=2**31, description="Seed of weights, batches and dropout")

    @field_validator("file_weights", mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else str(value).split(",")

    @property
    def tags(self) -> list[str]:
        """What asks for an output in the source's language, and in the target's. None for one direction."""
        return [f">>{name}<<" for name in self.languages.split(",")] if self.both_directions else []


class Decoding(Settings):
    """How text is turned into results. Training fits the last five to the corpus."""

    beam: int = Field(default=4, ge=1, le=256, description="Hypotheses kept at each step; 1 is greedy search")
    length_penalty: float = Field(
        default=1.0, ge=0, description="A score is log-probability / length ** length_penalty"
    )
    horizon: int | None = Field(
        default=None, ge=0, description="Stop when no beam could win within this many more tokens. None: at any length"
    )
    n_best: int = Field(default=1, ge=1, le=256, description="Results for each input")
    temperature: float = Field(default=0.0, ge=0, description="Above 0, sample instead of searching")
    top_k: int = Field(default=50, ge=1, description="Sampling draws from this many likeliest tokens")
    repetition_penalty: float = Field(
        default=1.0, ge=1, description="Multiplies the log-probability of a token that the output already has"
    )
    sampling_seed: int | None = Field(default=None, ge=0, lt=2**31, description="Makes each input's sample repeatable")
    prefix: str = Field(default="", description="Put before each sentence: a T5 task, or a Marian language tag")
    split_sentences: bool = Field(default=True, description="Translate a line sentence by sentence")
    copy_symbols: bool = Field(default=True, description="Copy a sentence that has no letters, such as ***")
    max_source_length: int = Field(default=256, ge=8, description="A sentence of more subwords is split further")
    max_length: int = Field(default=256, ge=1, description="Most subwords in a sentence's result")
    length_ratio: float = Field(
        default=2.0, ge=0, description="A result has at most ratio x source length + 10 subwords"
    )

    @property
    def hypotheses(self) -> int:
        """K: how many hypotheses of each sentence the search follows."""
        return self.n_best if self.temperature else max(self.beam, self.n_best)


class Fast(Settings):
    """The `--fast` engine, which gives up exactness for speed."""

    target: str | None = Field(
        default=None,
        pattern=r"^(gpu|2\.\d\d)(\.\d+)?$",
        description="Where it will run: gpu, or the version of TF Serving on a CPU, such as 2.20",
    )
    weights: Literal["auto", "int8", "bfloat16", "float32"] = Field(
        default="auto", description="The precision of matrix products. auto suits the target"
    )
    shortlist: bool = Field(default=True, description="Score only the tokens that the source makes likely")
    pruning: bool = Field(default=True, description="Stop when no beam is likely to win, not only when none can")


class Answering(Settings):
    """How a reader finds its answer."""

    n_best: int = Field(default=1, ge=1, le=64, description="Answers for each question")
    no_answer: bool = Field(default=False, description="May give no answer. On if the training data has such cases")
    window: int = Field(default=384, ge=8, le=2048, description="Subwords of the passage that are read at once")
    overlap: int = Field(default=128, ge=0, description="Subwords that one window shares with the next")
    max_question_length: int = Field(default=96, ge=1, le=512, description="A question of more subwords is cut")
    max_answer_length: int = Field(default=40, ge=1, le=512, description="Most subwords in an answer")

    @model_validator(mode="after")
    def _windows_move_on(self) -> Self:
        if self.overlap >= self.window:
            raise ValueError(f"overlap ({self.overlap}) must be less than window ({self.window})")
        return self


def decoding_of(task: str) -> type[Decoding] | type[Answering]:
    """Return the group of settings by which a model for that task gives results."""
    return Decoding if task in ("translate", "chat") else Answering
