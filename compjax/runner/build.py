"""From a config to its experiment. Everything is checked here, before anything compiles."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax

from compjax.config import Config
from compjax.experiment import Experiment
from compjax.interface import part_hashes
from compjax.interface.job import Job, with_typed_leaves
from compjax.interface.method import Parts
from compjax.ops.kernels import Kernels, choose_kernels
from compjax.runner import methods
from compjax.runner import parts as own
from compjax.runner.execution.choosing import settled
from compjax.scoring import leaks, test_sets


def build(
    config: Config, *, kernels: Kernels = "auto", platform: str | None = None, **parts: Any
) -> Experiment:
    """Reads a config's data, and returns its `Experiment`, whose methods are all pure.

    `jax.random.key(s)` is the seed `s` of `compjax.run`, and gives its result, beyond rounding.
    For the variant `best`, this runs the trials that choose its form.

    Args:
        config: From `meta_config` or `transfer_config`.
        kernels: `tuned`, `fused`, `plain`, or `auto` for those that suit the platform.
        platform: `cpu`, `gpu` or `tpu`; by default JAX's own. It need not be on this machine.
        **parts: Any of your own, as for `run`.

    Raises:
        InputError: A setting, a part or the data cannot be used.

    Examples:
        >>> import compjax, jax
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=100)
        >>> experiment, key = compjax.build(config), jax.random.key(0)
        >>> state, curves = experiment.train(key)
        >>> float(experiment.evaluate(key, state.params)["train_accuracy"])
        100.0
    """
    checked = own.checked(parts, methods.of(config), ["kernels", "platform"])
    config.check_used()
    job = prepare(config, choose_kernels(kernels, platform), checked)
    job.config.check_used(config.given or {})  # the data may have decided some settings
    job = leak_checked(job, is_new_training=True)
    return jax.device_put(settled(job).experiment)


def _with_parts(config: Config, parts: Parts) -> Config:
    """A result must not name one of ours where the user's own stood in."""
    replaced = filter(None, (methods.of(config).parts[name].replaces for name in parts))
    return config.replace(**dict.fromkeys(replaced))


def leak_checked(job: Job, *, is_new_training: bool = False, is_new_test: bool = False) -> Job:
    """Refuses a job whose weights have seen its test set, and adds any notes on that to others."""
    source = job.started_from["source"] if job.started_from else ""
    notes = leaks.check(
        job.data_use(),
        job.history,
        source,
        is_new_training=is_new_training,
        is_new_test=is_new_test,
    )
    return dataclasses.replace(job, notes=(*job.notes, *notes))


def prepare(
    config: Config,
    kernels: str,
    parts: Parts,
    manifest: Mapping[str, Any] | None = None,
    earlier: Mapping[str, Any] | None = None,
) -> Job:
    """Returns a config's job, with its arrays on the host.

    `manifest` is that of a training to score again, and `earlier` that of one to reuse work from.
    """
    method, config = methods.of(config), _with_parts(config, parts)
    if earlier:
        job = method.prepare_from(config, kernels, parts, earlier)
    else:
        job = method.prepare(config, kernels, parts, manifest)
    experiment = with_typed_leaves(job.experiment).replace(matmul_precision=config.matmul_precision)
    if parts:
        experiment = experiment.replace(fingerprint=part_hashes.fingerprint(job, parts, method))
    checksum = test_sets.checksum_of(job.config.to_json(), job.checksums)
    return dataclasses.replace(
        job,
        experiment=experiment,
        parts=part_hashes.describe(parts),
        numerics=method.numerics,
        test_set=dataclasses.replace(job.test_set, checksum=checksum),
        data_use=functools.cache(job.data_use),
    )
