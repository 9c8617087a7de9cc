"""Every kernel lowers for CUDA and TPU, vmapped over seeds, in both forms."""

import itertools

import jax
import jax.numpy as jnp
import pytest

import compjax
from compjax import api
from compjax.config import RunOptions
from compjax.runs.loop import scalars

CONFIGS = {
    "meta-uniform": compjax.meta_config(row="A"),
    "meta-safe": compjax.meta_config(row="K", preset="paper"),
    **{task: compjax.transfer_config(task=task) for task in ("overlap", "words", "colored")},
}
# These add no tuned layer of their own.
OTHERS = {
    **{name: compjax.meta_config(row="A", learner=name) for name in ("align", "fit")},
    **{
        f"recombine-{task}": compjax.transfer_config(task=task, variant="recombine")
        for task in ("overlap", "words", "colored")
    },
}


@pytest.mark.parametrize(
    ("name", "kernels"),
    [*itertools.product(CONFIGS, ["plain", "tuned"]), *itertools.product(OTHERS, ["plain"])],
)
def test_kernels_lower(fake_digits, name, kernels):
    job = api.build((CONFIGS | OTHERS)[name], RunOptions(kernels=kernels))

    def whole_run(key, train_data, eval_data):
        hyper = scalars(job.train_hyper)
        state, info = job.trainer.step(job.trainer.init(key, train_data, hyper), train_data, hyper)
        return info, job.evaluator(
            key, state.params, eval_data, scalars(job.eval_hyper), jnp.int32(0)
        )

    seeds = jax.jit(jax.vmap(whole_run, in_axes=(0, None, None)))
    keys = jax.random.split(jax.random.key(0), 2)
    exported = jax.export.export(seeds, platforms=("cuda", "tpu"))(
        keys, job.train_data, job.eval_data
    )
    has_convolutions = kernels == "plain" and name.endswith(("overlap", "colored"))
    assert ("stablehlo.convolution" in exported.mlir_module()) == has_convolutions


@pytest.mark.parametrize(
    ("backend", "kernels"), [("cpu", "tuned"), ("gpu", "plain"), ("tpu", "plain")]
)
def test_each_platform_gets_its_form(monkeypatch, backend, kernels):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert api._options({}).kernels == kernels
