"""A config's episodes, for models that train outside compjax."""

import dataclasses

import jax
from jaxtyping import PRNGKeyArray

from compjax.datasets.text.corpus import Examples
from compjax.datasets.text.pairs import Words
from compjax.errors import InputError
from compjax.meta.config import MetaConfig
from compjax.meta.data import loading
from compjax.meta.tasks.episodes import Episode, Pool, sample_episode
from compjax.meta.tasks.families import Family


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EpisodeSampler:
    """From `episode_sampler`. It is a pytree: pass it into `jit`, and its data stays an argument.

    Attributes:
        command_vocabulary: The word with the id `i` is entry `i - 1`. The id 0 ends a sequence.
        target_vocabulary: The same for targets.
        test: The test split, under no renaming. Ids past a vocabulary are new words.

    Examples:
        >>> import compjax, jax
        >>> sampler = compjax.episode_sampler(compjax.meta_config(row="A"))
        >>> draw = jax.jit(lambda sampler, keys: jax.vmap(sampler)(keys))
        >>> draw(sampler, jax.random.split(jax.random.key(0), 3)).support.targets.tokens.shape
        (3, 20, 49)
    """

    _pool: Pool
    _family: Family
    test: Examples
    _config: MetaConfig = dataclasses.field(metadata={"static": True})
    command_vocabulary: Words = dataclasses.field(metadata={"static": True})
    target_vocabulary: Words = dataclasses.field(metadata={"static": True})

    def __call__(self, key: PRNGKeyArray) -> Episode:
        """One training episode. It works under `jit`, `vmap` and `scan`."""
        config = self._config
        return sample_episode(
            key,
            self._pool,
            self._family,
            config.train_support,
            config.support_size,
            config.query_size,
        )


def episode_sampler(config: MetaConfig) -> EpisodeSampler:
    """Reads a config's data, and returns the pure function from a key to an episode.

    Args:
        config: From `meta_config`. Its data, family, training support and sizes are used.

    Examples:
        >>> import compjax, jax
        >>> sampler = compjax.episode_sampler(compjax.meta_config(row="A"))
        >>> jax.eval_shape(sampler, jax.random.key(0)).queries.commands.tokens.shape
        (20, 10)
    """
    if not isinstance(config, MetaConfig):
        raise InputError(f"Expected a config from meta_config, not {config!r}.")
    config, corpus, pool, family, *_ = loading.load(config.replace(test_support="uniform"))
    vocabularies = corpus.command_vocabulary, corpus.target_vocabulary
    return jax.device_put(EpisodeSampler(pool, family, corpus.test, config, *vocabularies))
