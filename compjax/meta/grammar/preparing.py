"""A run's grammar: induced from its training lines, with what its network trains on."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

from compjax.datasets import pairs
from compjax.datasets.pairs import Pair
from compjax.meta.config import MetaConfig
from compjax.meta.grammar.grammar import Grammar, induce_grammar
from compjax.meta.grammar.loose import recombine
from compjax.meta.sources import Stored

_log = logging.getLogger(__name__)


@functools.lru_cache(1)  # the cells of a sweep, and the seeds of a script, mostly share one
def _induced(train: tuple[Pair, ...], phrases: bool) -> Grammar:
    _log.info("Inducing a grammar from %s training lines.", f"{len(train):,}")
    return induce_grammar(train, phrases=phrases)


def prepare(
    config: MetaConfig, train: Sequence[Pair], stored: Stored, earlier: Stored
) -> tuple[Sequence[Pair], Grammar, dict[str, Any]]:
    """Returns the lines that the grammar's network trains on, the grammar, and a hint to store.

    The hint says what the grammar was induced from, so that a later run can tell that the grammar
    of `earlier` is the one that it would induce.
    """
    if stored:
        return train, Grammar.from_arrays(stored["arrays"]), {}
    source = [pairs.checksum(sorted(train)), config.phrases]
    if earlier and earlier.get("grammar_source") == source:
        grammar = Grammar.from_arrays(earlier["arrays"])
    else:
        grammar = _induced(tuple(train), config.phrases)
    added = recombine(grammar.derivations, train, config.recombined) if grammar.is_loose else []
    repeats = max(1, len(added) // len(train))  # so that real lines are about half, or more
    return [*train] * repeats + added, grammar, {"grammar_source": source}


def unused_settings(config: MetaConfig, grammar: Grammar) -> list[str]:
    """Lists the given settings that turn out to have no effect with this grammar."""
    names = [] if grammar.is_loose else ["recombined", "candidates"]
    if grammar.is_complete:
        names += ["width", "layers", "dropout", "attention", "support_loss", "train_support"]
    usual = config.usual()
    return [x for x in names if x in (config.given or {}) and getattr(config, x) != usual[x]]
