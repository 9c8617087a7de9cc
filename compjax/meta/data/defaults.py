"""Adjusts defaults to suit training lines other than SCAN's, for which the defaults were chosen.

A setting that the user, the row or the learner has decided is never changed.
"""

from collections.abc import Sequence
from typing import Any

from compjax.datasets.text.pairs import Pair, vocabulary
from compjax.meta.config import NO_WORDS, MetaConfig
from compjax.meta.learners import DEFAULT, DEFAULT_FOR_ONE_TASK

# If a safe support would need more lines than this, episodes get fewer queries instead.
_LARGEST_SAFE_SUPPORT = 64


def with_defaults(config: MetaConfig, **values: Any) -> MetaConfig:
    """Returns the config with these values, except for settings that are already decided."""
    return config.replace(**{name: x for name, x in values.items() if name in config.open_settings})


def fit_to_lines(config: MetaConfig, train: Sequence[Pair], verbs: Sequence[str]) -> MetaConfig:
    """Chooses the permuted words, the learner and the supports to suit the training lines."""
    if config.split is not None:
        return config
    # Benchmarks, and baselines that read no support by default, already have a suitable family.
    is_baseline = not config.memory and "memory" in config.open_settings
    if not (config.dataset or is_baseline):
        config = _fit_family(config, train, verbs)
    return _fit_supports(config, train)


def fit_hold_out(config: MetaConfig, groups: Sequence[Sequence[Sequence[str]]]) -> MetaConfig:
    """Holds no task out if the groups permute nothing, since the identity is then the only task."""
    permutes = any(len(group) > 1 for side in groups for group in side)
    if permutes or config.split is not None:
        return config
    return with_defaults(config, hold_out="none")


def _fit_family(config: MetaConfig, train: Sequence[Pair], verbs: Sequence[str]) -> MetaConfig:
    """Keeps the default of permuting the verbs if that suits the data, and else uses one task."""
    no_words = {"command_words": NO_WORDS, "target_words": NO_WORDS}
    if not no_words.keys() <= config.open_settings:
        # At least one side is decided. The other side permutes the verbs, if there are any.
        return config if verbs else with_defaults(config, **no_words)
    if _has_verbs_like_scan(train, set(verbs)):
        return config
    config = with_defaults(config, **no_words, hold_out="none", test_support=config.train_support)
    if config.learner == DEFAULT and {"learner", "memory"} <= config.open_settings:
        # With one task, a support has nothing to teach.
        return config.replace(learner=DEFAULT_FOR_ONE_TASK, memory=False)
    return config


def _has_verbs_like_scan(train: Sequence[Pair], verbs: set[str]) -> bool:
    """Returns whether the verbs are as central to the data as they are to SCAN.

    There must be several verbs, and some commands of several words. The verbs must make up at least
    half of the one-word commands, and must appear in at least half of all lines.
    """
    commands = [command for command, _ in train]
    one_word_commands = {command for command in commands if len(command) == 1}
    lines_with_verb = sum(not verbs.isdisjoint(command) for command in commands)
    return (
        len(verbs) > 1
        and any(len(command) > 1 for command in commands)
        and 2 * len(verbs) >= len(one_word_commands)
        and 2 * lines_with_verb >= len(commands)
    )


def _fit_supports(config: MetaConfig, train: Sequence[Pair]) -> MetaConfig:
    """Chooses a test support that the data can provide, and sizes that let a support be safe."""
    commands = [command for command, _ in train]
    if config.test_support == "primitives" and all(len(command) > 1 for command in commands):
        config = with_defaults(config, test_support="safe")
    if config.train_support != "safe":
        return config
    longest, vocabulary_size = max(map(len, commands)), len(vocabulary(commands))

    def lines_needed(query_size: int) -> int:
        """Allows one line of the support for each different word that the queries can contain."""
        return min(query_size * longest, vocabulary_size)

    is_too_large = lines_needed(config.query_size) > _LARGEST_SAFE_SUPPORT
    if is_too_large and config.support_size < vocabulary_size:
        largest = config.support_size
        if "support_size" in config.open_settings:
            largest = max(largest, _LARGEST_SAFE_SUPPORT)
        most_queries = max(1, largest // longest)
        config = with_defaults(config, query_size=min(config.query_size, most_queries))
    support_size = max(config.support_size, lines_needed(config.query_size))
    return with_defaults(config, support_size=support_size)
