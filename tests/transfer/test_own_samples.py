"""A user's samples keep their meaning, whatever their type."""

import jax
import numpy as np
import pytest
from helpers import job_of

import compjax
from compjax import InputError
from compjax.datasets.images.scaling import Scale

Y = np.array([(a, b) for a in range(2) for b in range(2)])
BITS = np.hstack([np.eye(2)[Y[:, 0]], np.eye(2)[Y[:, 1]]])


@pytest.fixture
def own(tmp_path):
    def own(x, y=Y):
        np.savez(tmp_path / "x", train_x=x, train_y=y, test_x=x, test_y=y)
        settings = {"variant": "standard", "steps": 50, "batch_size": 8}
        return compjax.transfer_config(data=tmp_path / "x.npz", **settings)

    return own


@pytest.mark.parametrize(
    "x",
    [BITS.astype(kind) for kind in (bool, np.uint8, int)]
    + [(high * BITS).astype(kind) for high, kind in [(255, int), (255, float), (4095, np.uint16)]]
    + [BITS / 1000],
)
def test_any_type_and_range_reaches_the_networks_alike(own, x):
    inputs, labels = compjax.build(own(x)).batch(jax.random.key(0))
    np.testing.assert_allclose(inputs, BITS[2 * labels[:, 0] + labels[:, 1]], rtol=1e-6)


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        (1, 1, 1),
        (1, 255, 1),
        (255, 255, 1),
        (255, 1, 1),
        (255, 51, 0.2),
        (4095, 819, 0.2),
        (9, 3, 3),
    ],
)
@pytest.mark.parametrize("kind", [int, np.float32])
def test_new_samples_are_scaled_as_training_was(trained, given, expected, kind):
    scaled = Scale.of(trained * BITS).apply((given * BITS).astype(kind), "x")
    np.testing.assert_allclose(scaled, expected * BITS, rtol=1e-6)


def test_a_run_keeps_its_scale_and_belongs_to_its_shapes_and_labels(own, tmp_path):
    compjax.run(own(4095 * BITS), out=tmp_path / "run")
    run = compjax.load_run(tmp_path / "run")
    assert run.predict(4095 * BITS.astype(int)) == [tuple(map(str, row)) for row in Y]
    assert [row["prediction"] for row in run.answer([" "])] == [""]
    with pytest.raises(InputError, match="Scale both alike"):
        run.predict(1e7 * BITS)
    for x, y in [(4095 * BITS.reshape(4, 2, 2), Y), (4095 * BITS, Y + 1)]:
        with pytest.raises(InputError, match="other data"):
            compjax.run(own(x, y), out=tmp_path / "run")


def test_samples_past_the_limits_are_refused(own):
    with pytest.raises(InputError, match="past the limit of 128 a side"):
        job_of(own(np.ones((4, 8, 129))))
    with pytest.raises(InputError, match="past the limit of 100,000"):
        job_of(own(np.ones((4, 50_001))))
