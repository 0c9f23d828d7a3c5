"""What every architecture in the catalog must do."""

import keras
import numpy as np
import pytest
from keras import ops

import serving
import zoo
from serving.saved_model import SavedModel
from tests import toy
from tests.serving.stock import operations_missing_from_stock_server
from training.objective import mean_loss
from zoo import backend, folder
from zoo.models.contract import shift_right
from zoo.weights import values_of

NAMES = [architecture.name for architecture in zoo.architectures() if architecture.task == "translate"]
LARGER_COPIES = "transformer-small", "transformer-base"  # at the toy's sizes, these are transformer-tiny
VARIANTS = [(name, {}) for name in NAMES] + [
    ("bahdanau", {"cell": "lstm", "self_attention": True}),
    ("seq2seq-lstm", {"bidirectional": False, "reverse_source": True}),
    ("luong-local-p", {"cell": "gru", "bidirectional": False, "score": "concat"}),
]
SOURCE = np.array([[5, 6, 7, 8, 9, 3], [3, 0, 0, 0, 0, 0], [9, 4, 3, 0, 0, 0]], "int32")
TARGET = np.array([[7, 8, 3, 0], [4, 5, 6, 3], [3, 0, 0, 0]], "int32")


def small(name, settings, dtype="float32"):
    keras.utils.set_random_seed(0)
    shape = {"vocabulary_size": 12, "width": 16, "feed_forward_width": 8, "encoder_layers": 2, "decoder_layers": 2}
    window = {"half_window": 1} if "local" in name else {}
    return zoo.build(name, dtype=dtype, **shape, **window, **settings)


@pytest.mark.parametrize(("name", "settings"), VARIANTS, ids=str)
class TestUntrained:
    def test_padding_and_neighbours_change_nothing(self, name, settings):
        model = small(name, settings)
        wide = ((0, 0), (0, 3))
        together = np.asarray(model((np.pad(SOURCE, wide), np.pad(TARGET, wide))))
        summaries = np.asarray(model.encode(np.pad(SOURCE, wide)).summary)
        for row, (source, target) in enumerate(zip(SOURCE, TARGET, strict=True)):
            source, target = source[None, source != 0], target[None, target != 0]
            np.testing.assert_allclose(together[row, : target.size], model((source, target))[0], atol=1e-4)
            np.testing.assert_allclose(summaries[row], model.encode(source).summary[0], atol=1e-4)

    def test_steps_equal_the_full_pass_while_beams_change_places(self, name, settings):
        model = small(name, settings)
        encoded = model.encode(SOURCE)
        targets = [TARGET, TARGET[::-1] + 1]
        previous = np.stack([shift_right(target) for target in targets], axis=1)
        full = np.stack([model.decode(encoded, shift_right(target))[0] for target in targets], axis=1)
        state, order = model.initial_state(encoded, 2, 1), [0, 1]
        for position in range(TARGET.shape[1]):
            hidden, state = model.step(
                ops.array(previous[:, order, position]), ops.full((3,), position, "int32"), state
            )
            np.testing.assert_allclose(hidden, full[:, order, position], atol=1e-4)
            swapped = keras.tree.map_structure(lambda x: ops.flip(x, axis=1), state.per_beam)
            state, order = model.make_room(state._replace(per_beam=swapped), 1), order[::-1]

    @pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
    def test_half_precision_stays_finite(self, name, settings, dtype):
        model = small(name, settings, dtype)
        source, target = (ops.array(np.pad(side, ((0, 1), (0, 0)))) for side in (SOURCE, TARGET))  # an empty row
        loss, gradients = backend.value_and_gradients(
            lambda: mean_loss(model, model.encode(source, True), target, 0.1, training=True), model.weights, []
        )
        assert all(np.isfinite(ops.cast(value, "float32")).all() for value in [loss, *gradients])
        maps = model.attention_maps(source, target)
        assert set(maps) == set(model.attention_kinds)
        if "cross_attention" in maps:
            assert not np.asarray(maps["cross_attention"])[1, ..., 1:].any()


@pytest.mark.parametrize("name", [name for name in NAMES if name not in LARGER_COPIES])
def test_learns_a_toy_task_and_is_saved_and_exported_whole(name, corpus, tmp_path, request):
    if name not in ("seq2seq-gru", "bahdanau"):  # one without attention, and one with
        request.getfixturevalue("no_pictures")
    result = toy.train(name, tmp_path / "run", corpus, epochs=12 if "transformer" in name else 8)
    assert result["bleu"] > 90

    model = folder.restore(tmp_path / "run")
    folder.save(tmp_path / "copy", model, values_of(model.network), "")
    np.testing.assert_array_equal(
        folder.restore(tmp_path / "copy").network((SOURCE, TARGET)), model.network((SOURCE, TARGET))
    )

    export = serving.export(tmp_path / "copy", tmp_path / "models")  # which compares it with the model
    assert not operations_missing_from_stock_server(export)
    served = SavedModel(export, warm=False).run("serving_default", {"text": np.array(toy.SOURCES, object)})
    assert np.mean(served["text"] == [target.encode() for _, target in toy.UNSEEN]) >= 0.9
