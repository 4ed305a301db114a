import numpy as np
import pytest

import bagwise
from bagwise._arrays.rounding import rounded_to_fit
from bagwise.persistence.packing import pack, unpack


@pytest.mark.parametrize("shape", [(256, 256), (1, 2**16), (2**16, 1)])
def test_every_float16_comes_back_bit_for_bit(shape):
    patterns = np.random.default_rng(0).permutation(2**16).astype(np.uint16).reshape(shape)
    unpacked = unpack(shape[0], *pack(patterns.view(np.float16)))
    np.testing.assert_array_equal(unpacked.view(np.uint16), patterns)


@pytest.mark.parametrize("bits", [2, 4, 6])
def test_rounding_meets_its_budget_near_the_least_possible_error(bits):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(2, 500, 100)) + 5 * rng.normal(size=100)).astype(np.float32)
    budget = values.size * bits / 8
    rounded = rounded_to_fit(values, budget)
    assert sum(len(pack(each.astype(np.float16))[2]) for each in rounded) <= 1.1 * budget
    # No code for Gaussian noise does better than a variance of 4 to the power of minus its bits.
    assert np.mean((rounded - values) ** 2) < 4 * 4.0**-bits
    assert rounded_to_fit(values, values.nbytes) is values


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8])
def test_a_model_file_gives_back_packed_arrays_as_they_were(dtype, tmp_path):
    counts = np.random.default_rng(0).poisson(2, (4, 100, 200)).astype(dtype)
    model = bagwise.PoolingClassifier().fit(counts[:, :2, :2], [0, 1, 0, 1])
    model.counts, model.same, model.thirds = counts, counts, counts[:1, :90] / np.float32(3)
    bagwise.save_model(model, tmp_path / "model")
    loaded = bagwise.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.counts, counts, strict=True)
    np.testing.assert_array_equal(loaded.thirds, model.thirds, strict=True)
    assert loaded.same is loaded.counts
    assert (tmp_path / "model").stat().st_size < counts.size / 2 + model.thirds.nbytes + 5000


def test_a_model_too_large_to_unpack_is_not_called_damaged(tmp_path, monkeypatch):
    model = bagwise.PoolingClassifier().fit(np.arange(4.0).reshape(4, 1, 1), [0, 1, 0, 1])
    model.zeros = np.zeros((1000, 1000))
    bagwise.save_model(model, tmp_path / "model")
    monkeypatch.setenv("BAGWISE_MEMORY_GB", "0.001")
    with pytest.raises(ValueError, match=r"^The model needs about"):
        bagwise.load_model(tmp_path / "model")
