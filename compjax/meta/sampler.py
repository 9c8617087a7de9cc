"""Draws a config's training episodes, for models that are trained outside compjax."""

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
    """A pure function from a key to a training episode. `episode_sampler` makes one.

    It is a pytree. Pass it to a jitted function as an argument, so that its data does not become a
    constant of the compiled program.

    Attributes:
        command_vocabulary: The command words. The word with the id `i` is entry `i - 1`, and the id
            0 ends a sequence.
        target_vocabulary: The target tokens, numbered in the same way.
        test: The test lines, with no words renamed. An id beyond the end of a vocabulary stands for
            a word that training lacks.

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
        """Draws one training episode. It works under `jit`, `vmap` and `scan`."""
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
    """Reads a config's data, and returns a pure function from a key to a training episode.

    Args:
        config: A config from `meta_config`. It decides the data, the task family, the kind of
            training support, and the sizes of an episode.

    Examples:
        >>> import compjax, jax
        >>> sampler = compjax.episode_sampler(compjax.meta_config(row="A"))
        >>> jax.eval_shape(sampler, jax.random.key(0)).queries.commands.tokens.shape
        (20, 10)
    """
    if not isinstance(config, MetaConfig):
        raise InputError(f"`config` must come from meta_config, and cannot be {config!r}.")
    # The sampler draws no test supports, so it asks for the kind that any data can provide.
    data = loading.load(config.replace(test_support="uniform"))
    corpus = data.corpus
    vocabularies = corpus.command_vocabulary, corpus.target_vocabulary
    sampler = EpisodeSampler(data.pool, data.family, corpus.test, data.config, *vocabularies)
    return jax.device_put(sampler)
