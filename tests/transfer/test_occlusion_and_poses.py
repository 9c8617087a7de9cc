import jax
import jax.numpy as jnp
import numpy as np
from helpers import assert_close

from compjax import transfer
from compjax.transfer.recombination import neighbours, poses

KEY = jax.random.key(0)


def test_what_the_front_layer_hides_comes_from_the_back_layers_decoder():
    """The four pixels show the background, white, grey over white, and grey alone."""
    x = jnp.array([0, 1, 0.5, 0.5]).reshape(1, 4, 1)
    back, front = jnp.array([0.0, 0, 12, -8, 0]), jnp.zeros(5)
    weights = {"ground": [0.0], "colours": [[1.0], [0.5]], "depths": [1.0, -1.0]}
    form = transfer.Occlusive(2).bind({"params": {k: jnp.array(x) for k, x in weights.items()}})

    @jax.jit
    def painted():
        parts = form.split([back.reshape(1, 5, 1), front.reshape(1, 5, 1)], x)
        return jnp.concatenate([form.join(parts), *form.show(parts)])[..., 0]

    assert_close(painted(), np.array([[0, 1, 0.5, 0.5], [0, 1, 1, 0], [0, 0, 0.5, 0.5]]), 0.03)


def test_each_layer_starts_nearest_its_own_colour():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, (256, 2))
    back, front = (rng.random((2, 4, 99, 1)) < 0.3)[[0, 1], labels].swapaxes(0, 1)
    colours = np.array([[0.9, 0.1, 0.1], [0.1, 0.1, 0.9]])
    x = np.pad(
        np.where(front, colours[1], np.where(back, colours[0], 1)),
        [(0,), (1,), (0,)],
        constant_values=1,
    )
    found = jax.jit(lambda *batch: transfer.Occlusive(2).measured_weights(*batch))(x, labels)
    assert_close(found["ground"], np.ones(3))
    assert_close(found["colours"], colours, 0.3)


def test_jitter_shifts_by_a_pixel_at_most_and_spares_real_samples():
    dots = jnp.zeros((99, 25, 1)).at[:, 12].set(1)
    places = jax.jit(neighbours.jittered, static_argnums=(2, 3))(KEY, dots, 5, 9).argmax(axis=1)
    assert set(places[:9, 0].tolist()) == {12}
    assert set(places[9:, 0].tolist()) == {6, 7, 8, 11, 12, 13, 16, 17, 18}


def sprites(labels):
    """Draws images from four labels: colour, horizontal position, square or bar, and size."""
    colour, across, is_bar, size = labels.T[..., None, None]
    down, right = abs(np.arange(24) - 11.5)[:, None], abs(np.arange(24) - 7.5 - 3 * across)
    reach = 3.0 * 2**size
    inside = (right < reach) & (down < reach / (1 + 2 * is_bar))
    return np.where(inside[..., None], np.eye(3)[colour], 0.5).astype(np.float32)


def test_labels_that_move_are_found_and_reach_unseen_combinations():
    every = np.array(list(np.ndindex(3, 4, 2, 2)))
    seen = every[(every >= (2, 2, 1, 1)).sum(axis=1) <= 1]
    labels = seen[np.random.default_rng(0).integers(0, len(seen), 300)]

    @jax.jit
    def moved(batch):
        fitted = transfer.fit_poses(batch, (3, 4, 2, 2))
        even = poses.balance_patterns(KEY, fitted, batch, 600)
        return fitted["moves"], *transfer.move_poses(KEY, fitted, even, real_share=0.0)

    moves, x, new = jax.device_get(moved((sprites(labels), labels)))
    assert moves.tolist() == [1, 1, 0, 1]
    assert len(np.unique(new, axis=0)) == len(every)
    assert labels[:, 2].mean() < 0.3 < 0.45 < new[:, 2].mean() < 0.55
    distances = np.square(x.reshape(600, 1, -1) - sprites(every).reshape(1, 48, -1)).sum(axis=2)
    np.testing.assert_array_equal(every[distances.argmin(axis=1)], new)
