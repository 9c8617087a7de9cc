"""Induces a run's grammar from its training lines, or reuses the one that an earlier run stored."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from compjax.datasets.text import pairs
from compjax.datasets.text.pairs import Pair
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.induction import induce_grammar
from compjax.meta.learners.grammar.recombination import recombine
from compjax.meta.learners.spec import Preparation

_log = logging.getLogger(__name__)
_PASSES = "phrases", "skipping", "reparsing", "exceptions"


@functools.lru_cache(1)  # Successive runs of a sweep or a script mostly need the same grammar.
def _induced(train: tuple[Pair, ...], **passes: bool) -> Grammar:
    _log.info("Inducing a grammar from %s training lines.", f"{len(train):,}")
    return induce_grammar(train, **passes)


def _is_source(source: list[Any], train: Sequence[Pair], earlier: Mapping[str, Any]) -> bool:
    """Returns whether an earlier run's grammar was induced from these lines."""
    if "grammar_source" in earlier or "grammar" not in earlier["arrays"]:
        return earlier.get("grammar_source") == source
    # A run of an earlier release did not record the source, and its induction no longer exists.
    derived = {root.pair() for root in Grammar.from_arrays(earlier["arrays"]).derivations}
    return derived <= set(train)


def prepare(
    config: Any,
    train: Sequence[Pair],
    own_count: int,
    earlier: Mapping[str, Any] | None,
    network_episodes: int,
) -> Preparation:
    """Returns the grammar, and for an approximate one the extra pairs that its network trains on.

    The hint `grammar_source` says what the grammar was induced from. A later run that has the same
    source reuses the grammar. `own_count` is the number of lines before any augmentation, and
    `network_episodes` is how long the network would train by itself.
    """
    passes = {name: getattr(config, name) for name in _PASSES}
    hints = {"grammar_source": [pairs.checksum(sorted(train)), *passes.values()]}
    if earlier and _is_source(hints["grammar_source"], train, earlier):
        grammar = Grammar.from_arrays(earlier["arrays"])
    else:
        grammar = _induced(tuple(train), **passes)
    if not grammar.is_loose:
        # The weights are fitted before the first step, and the noise of further steps harms them.
        brief = {"episodes": 1} | ({"dev_checks": 1} if config.has_dev else {})
        return Preparation(train, grammar.to_arrays(), hints, brief if grammar.is_complete else {})
    added = recombine(grammar.derivations, train, config.recombined)
    repeats = max(1, len(added) // len(train))  # About half the lines, or more, stay real.
    is_large = own_count > config.episodes
    defaults = {"episodes": max(config.episodes, network_episodes)} if is_large else {}
    return Preparation([*train] * repeats + added, grammar.to_arrays(), hints, defaults)
