"""An extractor for images of one object, which looks at its pose and its pattern apart."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from compjax.ops.kernels import Kernels
from compjax.transfer.networks import ConvExtractor, Latents
from compjax.transfer.recombination.poses import Image, Images, close_up, measure

_SIDE, _FEATURES, _HIDDEN = 24, 64, 128
_OCTAVES = 5


def _look(image: Image) -> tuple[Float[Array, "side side channels"], Float[Array, " features"]]:
    """A close-up, and the pose with waves of it, from which a layer can cut fine classes."""
    pose, contrast = measure(image)
    centre = pose.centre / jnp.array(image.shape[:2])
    values = jnp.concatenate([centre, pose.log_size / 2, pose.figure, pose.ground])
    angles = jnp.outer(values, jnp.pi * 2.0 ** jnp.arange(_OCTAVES)).ravel()
    view = close_up(image - pose.ground[None, None], pose, contrast, _SIDE)
    return view, jnp.concatenate([values, jnp.sin(angles), jnp.cos(angles)])


class PoseExtractor(nn.Module):
    """A `g` for images of one object on a plain ground: from images to latents.

    The paper's convolutions read a close-up of the object, so they learn a shape once, and not at
    every place and size. For each component, two dense layers read their output and the pose.

    Attributes:
        components: Latents have the shape `(samples, components, size)`.
        size: The units in each.
        kernels: `auto`, `tuned`, `fused` or `plain`.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from compjax import transfer
        >>> extractor, x = transfer.PoseExtractor(components=4), jnp.ones((3, 64, 64, 1))
        >>> jax.eval_shape(extractor.init_with_output, jax.random.key(0), x)[0].shape
        (3, 4, 32)
    """

    components: int
    size: int = 32
    kernels: Kernels = "auto"

    @nn.compact
    def __call__(self, x: Images) -> Latents:
        views, poses = jax.vmap(_look)(x)
        pattern = ConvExtractor(1, _FEATURES, kernels=self.kernels, name="pattern")(views)[:, 0]
        both, latents = jnp.hstack([pattern, poses]), []
        for k in range(self.components):
            hidden = nn.relu(nn.Dense(_HIDDEN, name=f"dense1_{k}")(both))
            latents.append(nn.Dense(self.size, name=f"dense2_{k}")(hidden))
        return jnp.stack(latents, axis=1)
