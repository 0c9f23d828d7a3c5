"""The one search: greedy, beam and sampling, for every architecture.

`start` makes a state, `advance` takes a few steps without changing its shapes, and `finish` reads the results.
Every sentence has its own position, length limit and random numbers, so its neighbours cannot affect it.
"""

from typing import Any, NamedTuple

import numpy as np
from keras import ops, tree

from zoo.backend import DYNAMIC_SHAPES, Tensor
from zoo.models.contract import DecoderState, EncoderDecoder
from zoo.selection import largest, pick
from zoo.settings import Decoding
from zoo.shortlist import Shortlist
from zoo.tokens import END, PAD, START

IMPOSSIBLE = -1e9
"""The log-probability of a banned token, and of a beam that holds no hypothesis."""

LENGTH_ALLOWANCE = 10
"""Tokens that a result may have beyond `length_ratio` times its source."""

_STEPS_PER_ROUND = 2


class Hypotheses(NamedTuple):
    """Finished outputs, best first. One that lacks END was cut at the length limit."""

    tokens: Tensor  # [B, N, T], padded with PAD
    scores: Tensor  # [B, N]: log-probability / length ** length_penalty


class SearchState(NamedTuple):
    """Every tensor has the sentence as axis 0, so rows can be dropped or replaced between calls of `advance`."""

    position: Tensor  # [B]: the position that the next step decodes
    limit: Tensor  # [B]: most tokens in a result
    done: Tensor  # [B]
    seeds: Tensor  # [B], for sampling
    previous: Tensor  # [B, K]: each beam's last token
    tokens: Tensor  # [B, K, T]
    log_probabilities: Tensor  # [B, K]
    best: Hypotheses
    decoder: DecoderState
    shortlist: Any  # nothing, or what `Shortlist.start` gave


class Search:
    """A search of `model`'s outputs that never emits the `banned` token ids.

    It is exact, unless the decoding has a `horizon`, or the fast engine gives it a `shortlist` of tokens to score.
    """

    def __init__(
        self, model: EncoderDecoder, decoding: Decoding, banned: list[int], shortlist: Shortlist | None = None
    ) -> None:
        self.horizon = decoding.max_length if decoding.horizon is None else decoding.horizon
        self.model = model
        self.decoding = decoding
        self.beams = decoding.hypotheses
        self.allowed = np.ones(model.settings.vocabulary_size, "float32")
        self.allowed[banned] = 0
        self.shortlist = shortlist

    def __call__(self, source: Tensor, seeds: Tensor | None = None) -> Hypotheses:
        """Search to the end for source tokens [B, S]. The results have T = `max_length`."""
        seeds = ops.zeros_like(source[:, 0]) if seeds is None else seeds
        if DYNAMIC_SHAPES:
            return self._search_in_rounds(source, seeds)
        longest = self.decoding.max_length
        room = min(longest, int(self.decoding.length_ratio * source.shape[1]) + LENGTH_ALLOWANCE + 1)
        return self.finish(self.advance(self.start(source, seeds, room), room))

    def start(self, source: Tensor, seeds: Tensor, room: Tensor) -> SearchState:
        """Encode the source, and return a state with room for that many steps."""
        encoded = self.model.encode(source)
        batch, results = ops.shape(source)[0], self.decoding.n_best
        length = ops.sum(ops.cast(encoded.present, "float32"), axis=1)
        limit = ops.cast(length * self.decoding.length_ratio, "int32") + LENGTH_ALLOWANCE
        # Beams start out equal, so only one may count. Samples are independent, so all do.
        others = 0.0 if self.decoding.temperature else IMPOSSIBLE
        opening = np.array([0.0] + [others] * (self.beams - 1), "float32")
        return SearchState(
            position=ops.zeros((batch,), "int32"),
            limit=ops.minimum(limit, self.decoding.max_length),
            done=ops.equal(length, 0),
            seeds=seeds,
            previous=ops.full((batch, self.beams), START, "int32"),
            tokens=ops.full((batch, self.beams, room), PAD, "int32"),
            log_probabilities=ops.zeros((batch, self.beams)) + opening,
            best=self._no_hypotheses(batch, results, room),
            decoder=self.model.initial_state(encoded, self.beams, room),
            shortlist=self.shortlist.start(source) if self.shortlist else (),
        )

    def advance(self, state: SearchState, steps: Tensor, stragglers: Tensor = 0) -> SearchState:
        """Take up to `steps` steps, for which the state must have room. Stop when only `stragglers` are unfinished."""
        _, state = ops.while_loop(
            lambda taken, state: (taken < steps) & (ops.sum(ops.cast(~state.done, "int32")) > stragglers),
            lambda taken, state: (taken + 1, self._step(state)),
            (0, state),
        )
        return state

    def with_room(self, state: SearchState, steps: Tensor) -> SearchState:
        """Return the state with room for that many more steps."""
        return state._replace(
            tokens=ops.pad(state.tokens, ((0, 0), (0, 0), (0, steps))),
            best=_lengthen(state.best, steps),
            decoder=self.model.make_room(state.decoder, steps),
        )

    def finish(self, state: SearchState) -> Hypotheses:
        """Return the best hypotheses so far, padded to `max_length`."""
        return _lengthen(state.best, self.decoding.max_length - ops.shape(state.tokens)[2])

    def _step(self, state: SearchState) -> SearchState:
        hidden, decoder = self.model.step(state.previous, state.position, state.decoder)
        next_tokens, next_log_probabilities = self._likeliest(hidden, state)
        choose = self._sample if self.decoding.temperature else self._keep_best
        parents, token, log_probabilities = choose(state, next_tokens, next_log_probabilities)

        here = ops.equal(ops.arange(ops.shape(state.tokens)[2]), state.position[:, None, None])
        tokens = ops.where(here, token[:, :, None], pick(state.tokens, parents))

        # A hypothesis that ends competes for a place among the best, and leaves its beam to others.
        length = state.position + 1
        ends = ops.equal(token, END) | (length >= state.limit)[:, None]
        counts = ends & ~state.done[:, None] & (log_probabilities > IMPOSSIBLE / 2)
        scores = ops.where(counts, self._score(log_probabilities, length), IMPOSSIBLE)
        best_scores, order = ops.top_k(ops.concatenate([state.best.scores, scores], axis=1), self.decoding.n_best)
        best = Hypotheses(pick(ops.concatenate([state.best.tokens, tokens], axis=1), order), best_scores)
        log_probabilities = ops.where(ends, IMPOSSIBLE, log_probabilities)

        # Exact stopping: log-probability only falls, so no beam can score above this by going on to the limit.
        leader = ops.max(log_probabilities, axis=1, keepdims=True)
        at_best = self._score(leader, ops.minimum(state.limit, length + self.horizon))
        hopeless = (leader < IMPOSSIBLE / 2) | (at_best <= best_scores[:, -1:])
        done = state.done | hopeless[:, 0]
        return state._replace(
            position=ops.where(done, state.position, length),
            done=done,
            previous=token,
            tokens=tokens,
            log_probabilities=log_probabilities,
            best=best,
            decoder=decoder._replace(per_beam=tree.map_structure(lambda x: pick(x, parents), decoder.per_beam)),
        )

    def _likeliest(self, hidden: Tensor, state: SearchState) -> tuple[Tensor, Tensor]:
        """Return each beam's C likeliest allowed next tokens and their log-probabilities, both [B, K, C]."""
        penalty = self.decoding.repetition_penalty
        wanted = self.decoding.top_k if self.decoding.temperature else self.beams
        wanted = max(wanted, self.decoding.top_k) if penalty > 1 else wanted
        # One spare candidate, since an output may not be empty and so END is struck out at position 0.
        count = min(wanted + 1, len(self.shortlist.common if self.shortlist else self.allowed))
        if self.shortlist:
            probabilities, tokens = self.shortlist.likeliest(hidden, state.shortlist, count)
        else:
            probabilities = ops.softmax(ops.cast(self.model.embedding.logits(hidden), "float32")) * self.allowed
            probabilities, tokens = largest(probabilities, count)
        ends_at_once = ops.equal(tokens, END) & ops.equal(state.position, 0)[:, None, None]
        log_probabilities = ops.log(probabilities)
        if penalty > 1:
            repeats = ops.any(ops.equal(tokens[:, :, :, None], state.tokens[:, :, None, :]), axis=-1)
            log_probabilities = ops.where(repeats, penalty * log_probabilities, log_probabilities)
        return tokens, ops.where(ends_at_once | ops.equal(probabilities, 0), IMPOSSIBLE, log_probabilities)

    def _keep_best(self, state: SearchState, tokens: Tensor, log_probabilities: Tensor) -> tuple[Tensor, ...]:
        """Beam search: of all continuations of all beams, the K likeliest."""
        choices = tokens.shape[2]
        totals = ops.reshape(state.log_probabilities[:, :, None] + log_probabilities, (-1, self.beams * choices))
        totals, chosen = ops.top_k(totals, self.beams)
        return chosen // choices, pick(ops.reshape(tokens, (-1, self.beams * choices)), chosen), totals

    def _sample(self, state: SearchState, tokens: Tensor, log_probabilities: Tensor) -> tuple[Tensor, ...]:
        """Sampling: each beam draws its own continuation from its `top_k` likeliest."""
        log_probabilities, order = ops.top_k(log_probabilities, min(self.decoding.top_k, tokens.shape[2]))
        cumulative = ops.cumsum(ops.softmax(log_probabilities / self.decoding.temperature), axis=-1)
        parents = ops.zeros_like(state.previous) + ops.arange(self.beams)
        draw = _uniform(state.seeds[:, None], state.position[:, None] * self.beams + parents)[:, :, None]
        chosen = ops.sum(ops.cast(cumulative < draw * cumulative[:, :, -1:], "int32"), axis=-1, keepdims=True)
        token = ops.take_along_axis(tokens, ops.take_along_axis(order, chosen, axis=2), axis=2)
        gain = ops.take_along_axis(log_probabilities, chosen, axis=2)
        shape = (-1, self.beams)
        return parents, ops.reshape(token, shape), state.log_probabilities + ops.reshape(gain, shape)

    def _score(self, log_probabilities: Tensor, length: Tensor) -> Tensor:
        return log_probabilities / ops.power(ops.cast(length[:, None], "float32"), self.decoding.length_penalty)

    def _no_hypotheses(self, batch: Tensor, results: int, room: Tensor) -> Hypotheses:
        return Hypotheses(ops.full((batch, results, room), PAD, "int32"), ops.full((batch, results), IMPOSSIBLE))

    def _search_in_rounds(self, source: Tensor, seeds: Tensor) -> Hypotheses:
        """Between rounds of a few steps, drop the finished sentences and give the others room for one more round."""
        batch, longest = ops.shape(source)[0], self.decoding.max_length

        def one_round(rows: Tensor, state: SearchState, results: Hypotheses) -> tuple[Tensor, SearchState, Hypotheses]:
            steps = ops.minimum(_STEPS_PER_ROUND, longest - ops.shape(state.tokens)[2])
            state = self.advance(self.with_room(state, steps), steps)
            results = tree.map_structure(
                lambda old, new: ops.scatter_update(old, rows[:, None], new), results, self.finish(state)
            )
            (unfinished,) = ops.nonzero(~state.done)
            rows, state = tree.map_structure(lambda x: ops.take(x, unfinished, axis=0), (rows, state))
            return rows, state, results

        no_room = ops.minimum(batch, 0)  # a tensor, so that the loop takes the time axes to be of any length
        _, _, results = ops.while_loop(
            lambda rows, state, results: ops.size(rows) > 0,
            one_round,
            (
                ops.arange(batch),
                self.start(source, seeds, no_room),
                self._no_hypotheses(batch, self.decoding.n_best, no_room + longest),
            ),
        )
        return results


def _lengthen(hypotheses: Hypotheses, steps: Tensor) -> Hypotheses:
    return hypotheses._replace(tokens=ops.pad(hypotheses.tokens, ((0, 0), (0, 0), (0, steps))))


def _uniform(seed: Tensor, counter: Tensor) -> Tensor:
    """A number in (0, 1) that depends on two int32 values alone: a hash by multiplying and folding."""
    x = seed + counter * 0x3C6EF35F
    for multiplier in (0x7FEB352D, 0x2C1B3C6D, 0x297A2D39):
        x = ops.bitwise_xor(x, ops.bitwise_and(ops.right_shift(x, 15), 0x1FFFF)) * multiplier
    return (ops.cast(ops.bitwise_and(ops.right_shift(x, 9), 0x7FFFFF), "float32") + 0.5) / 2**23
