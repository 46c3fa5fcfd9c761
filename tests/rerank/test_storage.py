import numpy as np
import pytest

from knnlab.rerank.reranker import Reranker


def load(model, arrays):
    return Reranker.from_arrays(arrays, model.classifier.get_params(), model.settings)


def test_memory_maps_give_the_same_answers(model, later, tmp_path):
    for name, array in model.to_arrays().items():
        np.save(tmp_path / name, array, allow_pickle=False)
    loaded = load(model, {path.stem: np.load(path, mmap_mode="r") for path in tmp_path.iterdir()})
    answers = (tuple(m.rank(later.X, later.context, 3, batch_rounds=2)) for m in (model, loaded))
    np.testing.assert_equal(*answers)


@pytest.mark.parametrize(
    "damage",
    [None, lambda a: a[..., :-1], lambda a: a.astype(np.int8), lambda a: a[None]],
    ids=["missing", "short", "retyped", "reshaped"],
)
def test_damage_to_any_array_is_refused(model, damage):
    arrays = model.to_arrays()
    for name in (name for name in arrays if not name.startswith("knn_")):
        changed = {key: array for key, array in arrays.items() if key != name}
        if damage:
            changed[name] = damage(arrays[name])
        with pytest.raises(ValueError, match="saved model"):
            load(model, changed)


@pytest.mark.parametrize("name", ["history_starts", "history_weights", "history_shapes"])
def test_impossible_values_are_refused(model, name):
    arrays = model.to_arrays()
    with pytest.raises(ValueError, match="saved model"):
        load(model, arrays | {name: -arrays[name]})
