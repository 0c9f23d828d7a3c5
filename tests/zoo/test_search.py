import itertools
from collections import Counter
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from keras import ops

import zoo
from zoo import backend
from zoo.models.contract import DecoderState
from zoo.search import Search
from zoo.selection import largest
from zoo.settings import Decoding
from zoo.tokens import END, PAD, START, UNKNOWN

BANNED = [PAD, UNKNOWN, START]
SOURCE = np.array([[4, 5, 4, END], [5, END, PAD, PAD]], "int32")


def tiny(name="transformer-tiny"):
    keras.utils.set_random_seed(3)
    return zoo.build(name, vocabulary_size=6, width=8, feed_forward_width=8, encoder_layers=1, decoder_layers=2)


def search(model, source, seeds=None, **decoding):
    seeds = np.zeros(len(source), "int32") if seeds is None else seeds
    tokens, scores = backend.compiled(Search(model, Decoding(**decoding), BANNED), [])(source, seeds)
    return [[tuple(each[each != PAD]) for each in row] for row in tokens], scores


class Scripted:
    """A decoder whose next-token probabilities depend on the previous token alone."""

    def __init__(self, table):
        self.settings = SimpleNamespace(vocabulary_size=10)
        self.log_probabilities = np.full((10, 10), -50.0, "float32")
        for previous, row in table.items():
            self.log_probabilities[previous, list(row)] = list(row.values())
        rest = 1 - np.exp(self.log_probabilities).sum(axis=1)
        self.log_probabilities[:, UNKNOWN] = np.log(np.maximum(rest, 1e-20))
        self.embedding = SimpleNamespace(logits=lambda hidden: hidden)

    def encode(self, source):
        return SimpleNamespace(present=ops.not_equal(source, PAD))

    def initial_state(self, encoded, beams, room):
        return DecoderState((), ())

    def make_room(self, state, steps):
        return state

    def step(self, previous, position, state):
        return ops.take(self.log_probabilities, previous, axis=0), state


@pytest.mark.parametrize("name", ["transformer-tiny", "luong-general"])
@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
def test_a_wide_beam_equals_exhaustive_search(name, length_penalty):
    model, limit = tiny(name), 5
    ended = [(*words, END) for length in range(1, limit) for words in itertools.product((4, 5), repeat=length)]
    outputs = ended + list(itertools.product((4, 5), repeat=limit))
    targets = np.array([output + (PAD,) * (limit - len(output)) for output in outputs], "int32")
    found, scores = search(model, SOURCE, beam=48, n_best=6, max_length=limit, length_penalty=length_penalty)
    for row, source in enumerate(SOURCE):
        every = np.asarray(ops.log_softmax(model((np.tile(source, (len(targets), 1)), targets))))
        totals = (np.take_along_axis(every, targets[..., None], -1)[..., 0] * (targets != PAD)).sum(axis=1)
        expected = totals / (targets != PAD).sum(axis=1) ** length_penalty
        best = np.argsort(-expected)[:6]
        assert found[row] == [outputs[index] for index in best]
        np.testing.assert_allclose(scores[row], expected[best], atol=1e-4)


SHORT_OR_LONG = {START: {4: -0.6, 5: -1.1}, 4: {END: -0.4}, 5: {6: -0.1}, 6: {7: -0.1}, 7: {8: -0.1}, 8: {END: -0.1}}


@pytest.mark.parametrize("n_best", [1, 2])
def test_search_goes_on_while_a_longer_output_could_win(n_best):
    found, scores = search(Scripted(SHORT_OR_LONG), SOURCE, beam=2, n_best=n_best)
    assert found[0] == [(5, 6, 7, 8, END), (4, END)][:n_best]
    np.testing.assert_allclose(scores[0], [-0.3, -0.5][:n_best], atol=1e-5)


def test_a_horizon_gives_up_on_a_loop_that_would_win_at_the_length_limit():
    model = Scripted({START: {4: -0.1, 5: -4.0}, 4: {END: -0.9}, 5: {5: -0.01}})
    assert search(model, SOURCE, beam=2)[0][0] == [(5,) * 18]
    assert search(model, SOURCE, beam=2, horizon=3)[0][0] == [(4, END)]


def test_a_beam_of_one_is_greedy():
    assert search(Scripted(SHORT_OR_LONG), SOURCE, beam=1)[0][0] == [(4, END)]


def test_a_repetition_penalty_turns_from_a_token_that_the_output_has():
    model = Scripted({START: {4: -0.1}, 4: {4: -0.6, 5: -1.0}, 5: {END: -0.1}})
    assert search(model, SOURCE, beam=1, max_length=4)[0][0] == [(4, 4, 4, 4)]
    assert search(model, SOURCE, beam=1, max_length=4, repetition_penalty=2)[0][0] == [(4, 5, END)]


def test_output_is_never_empty_and_each_sentence_has_its_own_limit():
    model = Scripted({START: {END: -0.1, 4: -3.0}, 4: {4: -0.01}})
    found, _ = search(model, SOURCE, beam=1, length_ratio=2)
    assert found == [[(4,) * 18], [(4,) * 14]]


@pytest.mark.parametrize(
    ("decoding", "expected"),
    [
        ({"temperature": 1}, [0.6, 0.3, 0.1]),
        ({"temperature": 0.5}, np.array([0.36, 0.09, 0.01]) / 0.46),
        ({"temperature": 1, "top_k": 2}, [2 / 3, 1 / 3, 0]),
    ],
)
def test_samples_follow_the_distribution_at_each_step(decoding, expected):
    first = dict(zip((4, 5, 6), np.log([0.6, 0.3, 0.1]), strict=True))
    second = {7: np.log(0.5), 8: np.log(0.5)}
    model = Scripted({START: first, 4: second, 5: second, 6: second, 7: {END: 0}, 8: {END: 0}})
    found, _ = search(model, np.tile(SOURCE[:1], (4000, 1)), np.arange(4000, dtype="int32"), **decoding)
    counts = Counter(output[:2] for (output,) in found)
    for last in (7, 8):
        np.testing.assert_allclose([counts[token, last] / 2000 for token in (4, 5, 6)], expected, atol=0.04)


def test_fixed_shapes_give_the_same_results_as_dropping_rows():
    beam = Search(tiny(), Decoding(beam=3, n_best=2, max_length=14), BANNED)
    seeds = np.zeros(2, "int32")

    def in_two_calls(source, seeds):
        return beam.finish(beam.advance(beam.advance(beam.start(source, seeds, 14), 5), 9))

    expected, found = (backend.compiled(function, [])(SOURCE, seeds) for function in (beam, in_two_calls))
    np.testing.assert_array_equal(found.tokens, expected.tokens)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)


@pytest.mark.parametrize("size", [100, 1000, 1024])
def test_the_two_stage_top_k_is_exact(size):
    values = np.random.default_rng(0).permutation(6 * size).reshape(3, 2, size).astype("float32")
    values[0, 0, -5:] += 1e4  # all in one block
    np.testing.assert_array_equal(largest(ops.array(values), 5)[1], np.argsort(-values)[..., :5])
