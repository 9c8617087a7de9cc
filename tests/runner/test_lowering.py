"""The programs that a run compiles also lower for CUDA and TPU, with seeds vmapped and sharded."""

import re
import types

import jax
import numpy as np
import pytest

import compjax
from compjax.runner.execution import devices

CONFIGS = {
    "meta-uniform": compjax.meta_config(row="A"),
    "meta-safe": compjax.meta_config(row="K"),
    **{task: compjax.transfer_config(task=task) for task in ("overlap", "words", "colored")},
    **{
        name: compjax.meta_config(row="A", learner=name) for name in ("align", "fit", "transformer")
    },
    **{
        f"recombine-{task}": compjax.transfer_config(task=task, variant="recombine")
        for task in ("overlap", "words", "colored", "occluded")
    },
    "factors": compjax.transfer_config(variant="recombine", recombine="factors"),
}
QUICK = [("overlap", "fused")]
SLOW = [(name, "fused") for name in ("align", "fit", "transformer", "words", "recombine-overlap")]
SLOW += [(f"recombine-{task}", "fused") for task in ("words", "colored", "occluded")]
SLOW += [("factors", "fused"), ("meta-safe", "fused")]
SLOW += [("meta-uniform", "tuned"), ("colored", "tuned")]


class AllLoweredError(Exception):
    pass


@pytest.mark.parametrize(
    ("name", "kernels"),
    QUICK + [pytest.param(*case, marks=pytest.mark.slow) for case in SLOW if case not in QUICK],
)
def test_the_shipped_programs_lower(fake_digits, monkeypatch, name, kernels):
    """Exports each program instead of running it, and passes zeros on as its outputs."""
    lowered, real = {}, devices.SeedBatch.program

    def program(seeds, function, *static):
        def lower(*arguments):
            if function not in lowered:
                exporter = jax.export.export(
                    real(seeds, function, *static), platforms=("cuda", "tpu")
                )
                lowered[function] = exporter(*arguments)
            shapes = lowered[function].out_tree.unflatten(lowered[function].out_avals)
            return types.SimpleNamespace(out_info=shapes, compile=lambda: export)

        def export(*arguments):
            shapes = lower(*arguments).out_info
            if function is devices.score:
                raise AllLoweredError
            zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
            if function is devices.advance:
                zeros[0].step[:] = 5
            return zeros

        export.lower = lower
        return export

    monkeypatch.setattr(devices.SeedBatch, "program", program)
    length = {"episodes" if CONFIGS[name].method == "meta" else "steps": 5}
    with pytest.raises(AllLoweredError):
        config = CONFIGS[name].replace(**length)
        compjax.run(config, seeds=4, seeds_per_device=2, kernels=kernels, progress=False)
    assert list(lowered) == [devices.init, devices.advance, devices.score]
    assert all(exported.nr_devices == 2 for exported in lowered.values())
    if kernels == "fused":
        # No loop's condition may reduce over the seeds, as a vmapped `while_loop` would.
        conditions = re.findall(
            r"(?s)stablehlo\.while.*?cond \{(.*?)\} do", lowered[devices.advance].mlir_module()
        )
        assert conditions
        assert not any("stablehlo.reduce" in condition for condition in conditions)
    has_convolutions = kernels == "fused" and name.endswith(
        ("overlap", "colored", "occluded", "factors")
    )
    assert ("stablehlo.convolution" in lowered[devices.advance].mlir_module()) == has_convolutions


@pytest.mark.parametrize(
    ("backend", "kernels"), [("cpu", "tuned"), ("gpu", "fused"), ("tpu", "fused")]
)
def test_each_platform_gets_its_kernels(monkeypatch, backend, kernels):
    config = compjax.meta_config()
    assert compjax.build(config, platform=backend).learner.module.kernels == kernels
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert compjax.build(config).learner.module.kernels == kernels
