import gzip
import itertools
import json
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np

from compjax import meta_config, transfer_config
from compjax.runner.build import prepare
from compjax.transfer.config import TransferConfig

EXAMPLES = Path(__file__).parents[1] / "examples"
TINY_WORDS = {
    "task": "words",
    "steps": 100,
    "batch_size": 32,
    "inference_steps": 5,
    "memory_size": 20,
}
TINY_META = {"width": 8, "episodes": 4, "support_size": 13, "query_size": 4, "eval_samples": 10}


def tiny_words(**settings):
    """The settings of the search are left out for a variant that has none."""
    tiny = TransferConfig.resolve_for_sweep(**TINY_WORDS | settings)
    used = {name: x for name, x in TINY_WORDS.items() if name not in tiny.unused()}
    return transfer_config(**used | settings)


def tiny_meta(**settings):
    return meta_config(**TINY_META | settings)


def job_of(config, kernels="tuned", **parts):
    return prepare(config, kernels, parts)


def random_like(shapes, scale):
    """Weights that are large enough for every path to matter."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: jnp.asarray(rng.normal(0, scale, x.shape), x.dtype), shapes)


def as_flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def assert_close(actual, expected, tolerance=1e-4):
    """Each leaf agrees to within `tolerance` of its largest value."""
    chex.assert_trees_all_equal_shapes(actual, expected)
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert np.isfinite(b).all()
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max() + 1e-9)


def with_gradients(f):
    """`f`'s value, and the gradient for its first argument of an uneven sum of that value."""

    def both(*arguments):
        value, pull_back = jax.vjp(lambda first: f(first, *arguments[1:]), arguments[0])
        weights = jax.tree.map(lambda y: jnp.cos(jnp.arange(y.size) * 1.0).reshape(y.shape), value)
        return value, pull_back(weights)

    return jax.jit(both)


def last_checkpoint(out, seed):
    with np.load(max((out / "checkpoint" / f"seed-{seed}").glob("step-*.npz"))) as stored:
        return dict(stored)


def read_json(path):
    return json.loads(path.read_text())


def write_idx(folder, pixels, labels, suffix="-ubyte"):
    """The same images as both halves of a folder of IDX files."""
    folder.mkdir(parents=True, exist_ok=True)
    for half, (kind, x) in itertools.product(
        ["train", "t10k"], [("images", pixels), ("labels", labels)]
    ):
        head = bytes([0, 0, 8, x.ndim]) + np.array(x.shape, ">u4").tobytes()
        content = head + x.astype(np.uint8).tobytes()
        packed = gzip.compress(content) if suffix.endswith(".gz") else content
        (folder / f"{half}-{kind}-idx{x.ndim}{suffix}").write_bytes(packed)


def damage(path, content):
    """Deletes a file if `content` is None, merges a dictionary into its JSON, or writes bytes."""
    if content is None:
        path.unlink()
    elif isinstance(content, dict):
        path.write_text(json.dumps(read_json(path) | content))
    else:
        path.write_bytes(content)
