"""A config's episodes, for models that train outside compjax."""

import dataclasses

import jax
from jaxtyping import PRNGKeyArray

from compjax.config import MetaConfig
from compjax.data.pairs import Words
from compjax.errors import InputError
from compjax.jobs import language
from compjax.jobs.meta import check_supports
from compjax.meta.corpus import Examples
from compjax.meta.episodes import Episode, sample_episode
from compjax.meta.train import TrainData


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EpisodeSampler:
    """From `episode_sampler`. It is a pytree: pass it into `jit`, and its data stays an argument.

    Attributes:
        command_vocabulary: The word with the id `i` is entry `i - 1`. The id 0 ends a sequence.
        target_vocabulary: The same for targets.
        test: The test split, under no renaming.
    """

    _data: TrainData
    test: Examples
    _config: MetaConfig = dataclasses.field(metadata={"static": True})
    command_vocabulary: Words = dataclasses.field(metadata={"static": True})
    target_vocabulary: Words = dataclasses.field(metadata={"static": True})

    def __call__(self, key: PRNGKeyArray) -> Episode:
        """One training episode. It works under `jit`, `vmap` and `scan`."""
        config = self._config
        return sample_episode(
            key, *self._data, config.train_support, config.support_size, config.query_size
        )


def episode_sampler(config: MetaConfig) -> EpisodeSampler:
    """Reads a config's data, and returns the pure function from a key to an episode.

    Examples:
        >>> import compjax
        >>> sampler = episode_sampler(compjax.meta_config(row="A"))
        >>> jax.eval_shape(sampler, jax.random.key(0)).queries.commands.tokens.shape
        (20, 10)
    """
    if not isinstance(config, MetaConfig):
        raise InputError(f"Expected a config from meta_config, not {config!r}.")
    found = language.load(config)
    check_supports(config, found.train.pool, None)
    vocabularies = (found.manifest[f"{side}_vocabulary"] for side in ("command", "target"))
    train, test = jax.device_put((found.train, found.test))
    return EpisodeSampler(train, test, config, *vocabularies)
