"""Defaults that fit a user's own training lines. They only fill in settings that were not given."""

from collections.abc import Sequence
from typing import Any

from compjax.datasets.text.pairs import Pair, vocabulary
from compjax.meta.config import NO_WORDS, MetaConfig
from compjax.meta.learners import DEFAULT, DEFAULT_FOR_ONE_TASK

_LARGEST_SAFE_SUPPORT = 64  # past which queries are made fewer, rather than the support larger


def fit_to(config: MetaConfig, train: Sequence[Pair], verbs: Sequence[str]) -> MetaConfig:
    if config.split is not None:
        return config
    is_decided = config.dataset or (not config.memory and "memory" in config.open_settings)
    return _fit_supports(config if is_decided else _fit_family(config, train, verbs), train)


def fit_hold_out(config: MetaConfig, groups: Sequence[Sequence[Sequence[str]]]) -> MetaConfig:
    """Where neither side's groups permute anything, there is only one task to train on."""
    permutes = any(len(group) > 1 for side in groups for group in side)
    return config if permutes or config.split is not None else filled_in(config, hold_out="none")


def filled_in(config: MetaConfig, **values: Any) -> MetaConfig:
    return config.replace(**{k: v for k, v in values.items() if k in config.open_settings})


def _fit_family(config: MetaConfig, train: Sequence[Pair], verbs: Sequence[str]) -> MetaConfig:
    """Verbs are permuted where they are, as in SCAN, most one-word commands and in most lines."""
    sides = {"command_words": NO_WORDS, "target_words": NO_WORDS}
    if not sides.keys() <= config.open_settings:
        return config if verbs else filled_in(config, **sides)
    alone, is_verb = {command for command, _ in train if len(command) == 1}, set(verbs).__contains__
    with_verb = sum(any(map(is_verb, command)) for command, _ in train)
    has_compounds = any(len(command) > 1 for command, _ in train)
    if (
        has_compounds
        and len(verbs) > 1
        and 2 * len(verbs) >= len(alone)
        and 2 * with_verb >= len(train)
    ):
        return config
    config = filled_in(config, **sides, hold_out="none", test_support=config.train_support)
    if config.learner == DEFAULT and {"learner", "memory"} <= config.open_settings:
        # With one task, a support has nothing to teach.
        return config.replace(learner=DEFAULT_FOR_ONE_TASK, memory=False)
    return config


def _fit_supports(config: MetaConfig, train: Sequence[Pair]) -> MetaConfig:
    if config.test_support == "primitives" and all(len(command) > 1 for command, _ in train):
        config = filled_in(config, test_support="safe")
    if config.train_support != "safe":
        return config
    longest, words = max(len(x) for x, _ in train), len(vocabulary(x for x, _ in train))
    if min(config.query_size * longest, words) > _LARGEST_SAFE_SUPPORT:
        room = _LARGEST_SAFE_SUPPORT if "support_size" in config.open_settings else 0
        most = max(1, max(room, config.support_size) // longest)
        if config.support_size < words:
            config = filled_in(config, query_size=min(config.query_size, most))
    needed = min(config.query_size * longest, words)
    return filled_in(config, support_size=max(config.support_size, needed))
