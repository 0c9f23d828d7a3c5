import keras
import numpy as np
import pytest
from keras import ops

import zoo
from training import links, schedule
from training.objective import cross_entropy, with_own_guesses
from training.optimizer import orthogonalise
from zoo import backend
from zoo.batches import Batches, Sequences
from zoo.models.contract import shift_right
from zoo.settings import Recipe

RANDOM = np.random.default_rng(0)


def test_cross_entropy_and_its_gradients():
    hidden, table = (keras.Variable(RANDOM.normal(size=shape), dtype="float32") for shape in ((2, 3, 4), (7, 4)))
    target = np.array([[4, 5, 3], [6, 3, 0]], "int32")
    loss, gradients = backend.value_and_gradients(
        lambda: ops.sum(cross_entropy(hidden, table, target, 0.1)), [hidden, table], []
    )
    logits = hidden.numpy() @ table.numpy().T
    p = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
    q, real = 0.9 * np.eye(7)[target] + 0.1 / 7, (target != 0)[..., None]
    assert float(loss) == pytest.approx(-(real * q * np.log(p)).sum(), rel=1e-5)
    np.testing.assert_allclose(gradients[0], (real * (p - q)) @ table.numpy(), atol=1e-5)
    np.testing.assert_allclose(gradients[1], np.einsum("btv,btd->vd", real * (p - q), hidden.numpy()), atol=1e-5)


def test_r_drop_pulls_each_pass_towards_the_other():
    hidden, table = (keras.Variable(RANDOM.normal(size=shape), dtype="float32") for shape in ((2, 3, 4), (7, 4)))
    target = np.array([[4, 3, 0], [4, 3, 0]], "int32")

    def with_divergence():
        log_p = ops.log_softmax(hidden @ ops.transpose(table))
        others = ops.stop_gradient(ops.exp(ops.flip(log_p, axis=0)))
        return ops.sum(cross_entropy(hidden, table, target, 0.1)) - 2 * ops.sum((others * log_p)[:, :2])

    _, expected = backend.value_and_gradients(with_divergence, [hidden, table], [])
    _, found = backend.value_and_gradients(
        lambda: ops.sum(cross_entropy(hidden, table, target, 0.1, pull=2)), [hidden, table], []
    )
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


def test_scheduled_sampling_goes_from_the_truth_to_the_guesses():
    model = zoo.build("bahdanau", vocabulary_size=30, width=8)
    source, target = RANDOM.integers(4, 30, (2, 3, 6), "int32")
    guesses = np.argmax(model((source, target)), axis=-1)
    for share, expected in ((0.0, target), (1.0, guesses)):
        previous = with_own_guesses(model, model.encode(source), target, share, keras.random.SeedGenerator(0))
        np.testing.assert_array_equal(previous, shift_right(expected))


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_orthogonalise_keeps_the_directions_and_levels_the_singular_values(shape):
    matrix = RANDOM.normal(size=shape).astype("float32")
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    levelled = left.T @ np.asarray(orthogonalise(ops.array(matrix[None] / np.linalg.norm(matrix))))[0] @ right.T
    np.testing.assert_allclose(levelled, np.diag(np.diag(levelled)), atol=1e-4)
    np.testing.assert_allclose(np.diag(levelled), 1, atol=0.35)


@pytest.mark.parametrize("few_shapes", [False, True])
def test_batches_hold_each_example_once_within_the_token_limit(few_shapes):
    sequences = [[number + 4] * (1 + number % 80) for number in range(800)]
    batches = Batches([Sequences.of(sequences)], 400, few_shapes)
    arrays = [batches.arrays(rows)[0] for rows in batches.plan(np.arange(800), np.random.default_rng(1))]
    assert sorted(row[row != 0].tolist() for array in arrays for row in array if row.any()) == sequences
    assert max(array.size for array in arrays) <= 400
    assert not few_shapes or len({array.shape for array in arrays}) == 6


@pytest.mark.parametrize(("validation_seconds", "least_training"), [(3, 78), (18, 45)])
def test_minutes_hold_the_whole_schedule_with_its_validations(monkeypatch, validation_seconds, least_training):
    now = [20.0]  # start-up has taken this long
    monkeypatch.setattr(schedule.time, "monotonic", lambda: now[0])
    position, recipe, rates = schedule.Position(), Recipe(validations=5), []
    clock = schedule.Schedule(recipe, 2, position, started=0)
    while position.progress < 1:
        rates.append(schedule.learning_rate(recipe, position.progress, position.step + 1))
        now[0] += 0.1
        clock.stepped(50, 0.1)
        if clock.validation_due:
            now[0] += validation_seconds
            clock.validated(validation_seconds)
    assert now[0] <= 120
    assert position.step * 0.1 > least_training
    assert position.validations == 5
    assert max(rates) == pytest.approx(recipe.learning_rate, rel=0.01)
    assert max(rates[0], rates[-1]) < recipe.learning_rate / 50


def test_the_first_steps_compiling_is_no_progress(monkeypatch):
    monkeypatch.setattr(schedule.time, "monotonic", lambda: 20.0)
    clock = schedule.Schedule(Recipe(), 1, schedule.Position(), started=0)
    clock.stepped(50, step_seconds=15)
    assert (clock.position.progress, clock.validation_due) == (0, False)


def test_alignment_error_rate(tmp_path):
    (tmp_path / "gold").write_text("1-1 2-2 2p3\n")
    gold = links.read_gold(tmp_path / "gold", [("a b", "x y z")], first=1)
    assert links.alignment_error_rate([[(0, 0), (0, 1), (1, 2)]], gold) == pytest.approx(1 - (1 + 2) / (3 + 2))
    with pytest.raises(zoo.ZooError, match="--gold-from"):
        links.read_gold(tmp_path / "gold", [("a b", "x y z")])
