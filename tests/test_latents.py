"""Tests the search over latents, and the distance from the latents of training."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_close, normal

from compjax import manifold_distance, optimize_latents


def bowl(z):
    return jnp.sum((z - 1) ** 2)


def test_losses_and_aux_come_before_each_update():
    result = optimize_latents(
        lambda z: (bowl(z), z), jnp.zeros(1), optax.sgd(0.25), 3, has_aux=True
    )
    assert result.losses.tolist() == [1, 0.25, 0.0625]
    assert result.aux.ravel().tolist() == [0, 0.5, 0.75]
    assert result.latents.tolist() == [0.875]


def test_zero_steps_return_the_starting_point():
    result = optimize_latents(bowl, jnp.zeros(2), optax.adam(0.1), 0)
    assert (result.latents.tolist(), result.losses.shape, result.aux) == ([0, 0], (0,), None)
    with pytest.raises(ValueError, match="num_steps"):
        optimize_latents(bowl, jnp.zeros(2), optax.adam(0.1), -1)


def test_lbfgs_solves_rosenbrock_over_a_pytree():
    def loss(z):
        return (1 - z["x"]) ** 2 + 100 * (z["y"][0] - z["x"] ** 2) ** 2, z["x"]

    result = optimize_latents(loss, {"x": -1.2, "y": [1.0]}, optax.lbfgs(), 60, has_aux=True)
    assert_close(result.latents, {"x": np.float32(1), "y": [np.float32(1)]}, 1e-3)


def test_a_search_continues_from_its_state():
    adam = optax.adam(0.1)
    first = optimize_latents(bowl, jnp.zeros(2), adam, 4)
    second = optimize_latents(bowl, first.latents, adam, 6, opt_state=first.opt_state)
    assert_close(second.latents, optimize_latents(bowl, jnp.zeros(2), adam, 10).latents)


def test_each_step_has_its_own_key():
    def noisy(z, key):
        return bowl(z), jax.random.normal(key)

    def draws(seed):
        options = {"has_aux": True, "key": jax.random.key(seed)}
        return optimize_latents(noisy, jnp.zeros(1), optax.sgd(0.1), 5, **options).aux.tolist()

    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1)}) == 10


def test_jit_and_vmap_equal_a_loop_and_trace_once():
    def search(target):
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.1))
        return optimize_latents(lambda z: bowl(z - target), jnp.zeros(3), optimizer, 5).latents

    targets = normal(np.random.default_rng(0), 3, 3) * 5
    jitted = jax.jit(chex.assert_max_traces(search, n=1))
    looped = np.stack([jitted(target) for target in targets])
    assert_close(jax.vmap(search)(targets), looped)
    with jax.disable_jit():
        assert_close(search(targets[0]), looped[0])


@pytest.mark.parametrize("remat", [False, True])
def test_gradient_through_the_search(remat):
    def end(target):
        loss = lambda z: (z - target) ** 2  # noqa: E731
        return optimize_latents(loss, 0.0, optax.sgd(0.25), 3, remat=remat).latents

    assert jax.grad(end)(2.0) == pytest.approx(1 - 0.5**3)


def test_adam_at_a_zero_gradient_is_differentiable_with_eps_root():
    def slope(adam):
        return jax.grad(lambda z: optimize_latents(bowl, z, adam, 3).latents.sum())(jnp.ones(2))

    assert np.isnan(slope(optax.adam(0.1))).all()
    assert np.isfinite(slope(optax.adam(0.1, eps_root=1e-12))).all()


@pytest.mark.parametrize("reading", ["norm", "sum", "mean"])
def test_manifold_distance_matches_its_definition(reading):
    rng = np.random.default_rng(0)
    latents, memory = normal(rng, 3, 4), normal(rng, 7, 3, 4)

    def definition(z, memory):
        squares = jnp.sum((memory - z[None]) ** 2, axis=-1)
        return {"norm": squares**0.5, "sum": squares, "mean": squares / 4}[reading].min(0).sum()

    ours = jax.value_and_grad(manifold_distance, (0, 1))(latents, jnp.asarray(memory), reading)
    assert_close(ours, jax.value_and_grad(definition, (0, 1))(latents, memory))


def test_norm_at_distance_zero_has_a_zero_gradient():
    memory = jnp.arange(12.0).reshape(3, 2, 2)
    recombined = jnp.stack([memory[0, 0], memory[2, 1]])
    value, grad = jax.value_and_grad(manifold_distance)(recombined, memory, "norm")
    assert value == 0
    assert grad.tolist() == [[0, 0], [0, 0]]
