"""Checking and tracing a user's own networks, composition and search optimizer."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import errors

from compjax import flax_modules
from compjax.errors import InputError
from compjax.interface.method import Parts
from compjax.interface.part_hashes import trace_optimizer
from compjax.transfer.model import Model

_SAMPLES = 3  # Networks are checked and traced on a batch of this size.


def _exercise(module: nn.Module, key: Any, inputs: Any) -> tuple[Any, Any]:
    """Initializes a network and calls it in both modes.

    Returns its output in evaluation, and a pair of its variables and its results in training.
    """
    _, variables = flax_modules.initialize(module, key, inputs)
    trained = flax_modules.call_in_training(module, variables, key, inputs)
    return flax_modules.call_in_evaluation(module, variables, inputs), (variables, trained)


def check_networks(
    networks: Mapping[str, Any], shape: tuple[int, ...], classes: tuple[int, ...]
) -> None:
    """Checks that each network is a Flax module that returns the right shapes.

    A network also must not draw random numbers or change its variables in evaluation.
    """

    def output(name: str, inputs: Any) -> Any:
        module = networks[name]
        if not isinstance(module, nn.Module):
            raise InputError(
                f"The {name} must be a Flax Linen module, not {module!r}. For an NNX module, give "
                "`nnx.bridge.to_linen(ItsClass, *arguments)`."
            )
        try:
            result, (variables, _) = jax.eval_shape(
                lambda inputs: _exercise(module, jax.random.key(0), inputs), inputs
            )
        except (errors.InvalidRngError, errors.ModifyScopeVariableError) as error:
            raise InputError(
                f"The {name} draws random numbers or changes its variables in evaluation too. "
                "Give its `__call__` an argument `train`, and do so only where that is true."
            ) from error
        flax_modules.split_variables(name, variables)
        return result

    def expect(name: str, result: Any, wanted: Any) -> None:
        shapes = [x.shape for x in result] if isinstance(result, list | tuple) else result.shape
        if shapes != wanted:
            raise InputError(
                f"For {_SAMPLES} samples, the {name} must return {wanted}, not {shapes}."
            )

    latents = output("extractor", jax.ShapeDtypeStruct((_SAMPLES, *shape), jnp.float32))
    expect("extractor", latents, (_SAMPLES, len(classes), jax.tree.leaves(latents)[0].shape[-1]))
    expect("predictor", output("predictor", latents), [(_SAMPLES, count) for count in classes])
    if "decoder" in networks:
        expect("decoder", output("decoder", latents), (_SAMPLES, *shape))


def tracers(model: Model, shape: tuple[int, ...], parts: Parts) -> dict[str, Callable[[Any], Any]]:
    """Returns `Job.tracers`: for each part, a function from a key to the jaxpr of that part.

    The runner hashes those jaxprs to notice an edited part. `is_seen` needs no tracer, because the
    combinations that it selects have a checksum.
    """
    x = jax.ShapeDtypeStruct((_SAMPLES, *shape), jnp.float32)

    def latents(key: Any) -> Any:
        return jax.eval_shape(lambda x: flax_modules.initialize(model.extractor, key, x)[0], x)

    def network(name: str) -> Callable[[Any], Any]:
        traced = jax.make_jaxpr(lambda key, inputs: _exercise(parts[name], key, inputs))
        return lambda key: traced(key, x if name == "extractor" else latents(key))

    def composition(key: Any) -> Any:
        own = parts["composition"]
        return jax.make_jaxpr(own.compose)(key, own.train_source, jnp.zeros(len(own.classes), int))

    def inference_optimizer(key: Any) -> Any:
        return trace_optimizer(parts["inference_optimizer"], latents(key))

    networks = {name: network(name) for name in model.networks}
    return networks | {"composition": composition, "inference_optimizer": inference_optimizer}
