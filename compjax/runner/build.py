"""Turns a config into its job and its experiment, and checks the inputs before compiling."""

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
from compjax.runner.execution.choosing import make_choice
from compjax.runner.parts import select_parts
from compjax.scoring import leaks, test_sets


def build(
    config: Config, *, kernels: Kernels = "auto", platform: str | None = None, **parts: Any
) -> Experiment:
    """Reads a config's data, and returns its `Experiment`, whose methods are all pure.

    Training with `jax.random.key(s)` gives the result of seed `s` of `compjax.run`, up to rounding.
    For the transfer variant `best`, this function also runs the trials that choose the form of
    composition.

    Args:
        config: A config, such as `meta_config` or `transfer_config` returns.
        kernels: The implementation of the layers: `tuned`, `fused` or `plain`. The default, `auto`,
            picks the one that suits the platform.
        platform: The platform that `auto` picks kernels for: `cpu`, `gpu` or `tpu`. It need not be
            present on this machine. The default is JAX's backend.
        **parts: Objects of your own that replace built-in ones, as for `run`.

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
    given = select_parts(parts, methods.of(config), ["kernels", "platform"])
    config.check_used()
    job = prepare(config, choose_kernels(kernels, platform), given)
    job.config.check_used(config.given or {})  # the data may have decided some settings
    job = check_leaks(job, is_new_training=True)
    return jax.device_put(make_choice(job).experiment)


def prepare(
    config: Config,
    kernels: str,
    parts: Parts,
    manifest: Mapping[str, Any] | None = None,
    earlier: Mapping[str, Any] | None = None,
) -> Job:
    """Asks the config's method for its job, and fills in the attributes that the runner owns.

    The job's arrays stay on the host. `manifest` is passed to `Method.prepare`. If `earlier` is
    given, it is passed to `Method.prepare_from` instead.
    """
    method = methods.of(config)
    # A result must not name a built-in object that a part has replaced, so its setting is cleared.
    replaced = filter(None, (method.parts[name].replaces for name in parts))
    config = config.replace(**dict.fromkeys(replaced))
    if earlier:
        job = method.prepare_from(config, kernels, parts, earlier)
    else:
        job = method.prepare(config, kernels, parts, manifest)
    experiment = with_typed_leaves(job.experiment).replace(matmul_precision=config.matmul_precision)
    if parts:
        experiment = experiment.replace(fingerprint=part_hashes.fingerprint(job, parts, method))
    checksum = test_sets.data_checksum(job.config.to_json(), job.checksums)
    return dataclasses.replace(
        job,
        experiment=experiment,
        parts=part_hashes.describe(parts),
        numerics=method.numerics,
        test_set=dataclasses.replace(job.test_set, checksum=checksum),
        data_use=functools.cache(job.data_use),
    )


def check_leaks(job: Job, *, is_new_training: bool = False, is_new_test: bool = False) -> Job:
    """Checks whether a job's weights are trained or selected on its test items.

    A leak is refused in a new training or on a new test set. Otherwise the job is returned with a
    note about the leak.
    """
    source = job.started_from["source"] if job.started_from else ""
    notes = leaks.check(
        job.data_use(),
        job.history,
        source,
        is_new_training=is_new_training,
        is_new_test=is_new_test,
    )
    return dataclasses.replace(job, notes=(*job.notes, *notes))
