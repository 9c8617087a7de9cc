"""An extractor for images of one object, which reads the object's pose and pattern separately."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from compjax.ops.kernels import Kernels
from compjax.transfer.networks import ConvExtractor, Latents
from compjax.transfer.recombination.poses import Image, Images, close_up, measure

_CLOSE_UP_SIDE, _PATTERN_FEATURES, _HIDDEN_UNITS = 24, 64, 128
_FREQUENCIES = 5


def _close_up_and_pose(
    image: Image,
) -> tuple[Float[Array, "side side channels"], Float[Array, " features"]]:
    """Returns a close-up of the object, and the pose together with its Fourier features.

    The Fourier features let a dense layer separate classes whose poses differ only slightly.
    """
    pose, contrast = measure(image)
    centre = pose.centre / jnp.array(image.shape[:2])
    values = jnp.concatenate([centre, pose.log_size / 2, pose.colour, pose.background])
    angles = jnp.outer(values, jnp.pi * 2.0 ** jnp.arange(_FREQUENCIES)).ravel()
    view = close_up(image - pose.background[None, None], pose, contrast, _CLOSE_UP_SIDE)
    return view, jnp.concatenate([values, jnp.sin(angles), jnp.cos(angles)])


class PoseExtractor(nn.Module):
    """An extractor `g` for images of one object on a plain background.

    The paper's convolutions are applied to a close-up of the object, so they learn each shape once,
    and not at every position and size. For each component, two dense layers then read their output
    together with the *pose*: the object's measured centre, size and colour, and the background
    colour.

    Attributes:
        components: The number of components. The output has the shape `(samples, components,
            size)`.
        size: The number of units in each latent.
        kernels: The implementation of the convolutions: `auto`, `tuned`, `fused` or `plain`.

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
        views, poses = jax.vmap(_close_up_and_pose)(x)
        convolutions = ConvExtractor(1, _PATTERN_FEATURES, kernels=self.kernels, name="pattern")
        features = jnp.hstack([convolutions(views)[:, 0], poses])
        latents = []
        for k in range(self.components):
            hidden = nn.relu(nn.Dense(_HIDDEN_UNITS, name=f"dense1_{k}")(features))
            latents.append(nn.Dense(self.size, name=f"dense2_{k}")(hidden))
        return jnp.stack(latents, axis=1)
