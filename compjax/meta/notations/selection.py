"""Finds the notation that a training set uses, and stores a fitted notation as JSON."""

import functools
import json
from collections.abc import Iterable, Sequence
from typing import Any

from compjax.datasets.text.pairs import Pair, Text, from_memory
from compjax.errors import InputError
from compjax.meta.alignment import Aligner
from compjax.meta.notations.base import VERBATIM, Notation, sample
from compjax.meta.notations.clauses import ClauseNotation, Conventions
from compjax.meta.notations.graphs import GraphSchema
from compjax.meta.notations.sorted_lists import SortedListNotation
from compjax.meta.notations.syntax import Syntax
from compjax.scoring.metrics import Metric, exact, verdict

_NOTATIONS: tuple[type[Notation], ...] = (ClauseNotation, SortedListNotation)
_MIN_SHARE = 0.8  # A notation must write back at least this share of the training lines.
_CHECKED_LINES = 1_000  # That share is measured on at most this many lines.
_FORMAT = 1  # Stored runs hold this format, so `from_json` must go on reading it.


def find_notation(pairs: Iterable[Sequence[Text]], metric: Metric = exact) -> Notation | None:
    """Returns the notation that the targets of these training pairs use, or None if none fits.

    Each known notation is fitted in turn. The first is accepted for which at least 80% of a sample
    of the targets are right after they are read into a tree view and written back. Neither the
    order of the pairs nor their repeats matter.

    Args:
        pairs: The training pairs of a command and its target. Each side is a string of words
            separated by spaces, or a list of words.
        metric: A function that says whether a prediction is right for a target, both as strings.
            If the numbers of the variables are arbitrary, pass one that ignores them.

    Examples:
        >>> from compjax import meta
        >>> pairs = [
        ...     (f"{noun} {verb}", f"{noun} ( x0 ) AND {verb} ( x1 ) AND agent ( x1 , x0 )")
        ...     for noun in ("cats", "dogs") for verb in ("run", "sleep")
        ... ]
        >>> meta.find_notation(pairs).name
        'clauses over variables'
        >>> meta.find_notation([("hop twice", "HOP HOP"), ("hop", "HOP")]) is None
        True
    """
    lines = sorted(set(from_memory(pairs, "pairs").pairs))
    for kind in _NOTATIONS:
        notation = kind.fit(lines)
        if notation and round_trip_share(notation, lines, metric) >= _MIN_SHARE:
            return notation
    return None


def round_trip_share(notation: Notation, pairs: Iterable[Pair], metric: Metric = exact) -> float:
    """Returns the share of a sample of the distinct pairs that a notation reads and writes back.

    A target that the notation keeps verbatim counts as a failure, because it has no tree view.
    """
    checked, right = sample(sorted(dict.fromkeys(pairs)), _CHECKED_LINES), 0
    for command, target in checked:
        if VERBATIM not in (view := notation.read(command, target)):
            right += verdict(metric, " ".join(notation.write(command, view)), " ".join(target))
    return right / len(checked)


def to_json(notation: Notation) -> str:
    """Returns a fitted notation as JSON. Equal notations give the same text."""
    stored: dict[str, Any]
    if isinstance(notation, ClauseNotation):
        schema = notation.schema
        stored = {
            "kind": "clauses",
            "has_triples": notation.syntax.has_triples,
            "separators": notation.syntax.separators,
            "prefix": schema.prefix,
            "link": schema.link,
            "marks": sorted(schema.marks),
            "relations": sorted(schema.relations),
            "attributes": sorted(schema.attributes),
            "nouns": sorted(schema.nouns),
            "has_constants": schema.has_constants,
            "styles": schema.styles,
            "implied": schema.implied,
            "conventions": {
                frame: {"numbering": x.numbering, "first": x.first, "order": x.order}
                for frame, x in notation.conventions.items()
            },
            "target_tokens": sorted(notation.target_tokens or ()),
        }
    elif isinstance(notation, SortedListNotation):
        stored = {
            "kind": "sorted_list",
            "keywords": sorted(notation.keywords),
            "before": sorted(notation.before),
        }
    else:
        raise InputError(f"Only a built-in notation can be stored, not {type(notation).__name__}.")
    aligner = notation.aligner
    # A word's entries stay a list, because their order breaks ties between them.
    stored["lexicon"] = {word: list(x.items()) for word, x in aligner.lexicon.items()}
    stored |= {"repeated": sorted(aligner.repeated), "companions": sorted(aligner.companions)}
    return json.dumps({"format": _FORMAT, **stored}, sort_keys=True, separators=(",", ":"))


@functools.lru_cache(8)  # Learners with one notation object share their compiled programs.
def from_json(text: str) -> Notation:
    """Returns the notation that `to_json` stored."""
    try:
        stored = json.loads(text)
        if stored["format"] == _FORMAT and stored["kind"] in _READERS:
            return _READERS[stored["kind"]](stored)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The stored notation is damaged ({error!r}).") from error
    raise InputError("The stored notation comes from a later release. Upgrade compjax to open it.")


def _aligner(stored: dict[str, Any]) -> Aligner:
    lexicon = {
        word: {tuple(tokens): confidence for tokens, confidence in entries}
        for word, entries in stored["lexicon"].items()
    }
    companions = frozenset((token, word) for token, word in stored["companions"])
    return Aligner(lexicon, frozenset(stored["repeated"]), companions)


def _clause_notation(stored: dict[str, Any]) -> Notation:
    schema = GraphSchema(
        prefix=stored["prefix"],
        link=stored["link"],
        marks=frozenset(stored["marks"]),
        relations=frozenset(stored["relations"]),
        attributes=frozenset(stored["attributes"]),
        nouns=frozenset(stored["nouns"]),
        has_constants=stored["has_constants"],
        styles=stored["styles"],
        implied={relation: tuple(x) for relation, x in stored["implied"].items()},
    )
    return ClauseNotation(
        Syntax(stored["has_triples"], tuple(stored["separators"])),
        schema,
        _aligner(stored),
        {frame: Conventions(**x) for frame, x in stored["conventions"].items()},
        frozenset(stored["target_tokens"]),
    )


def _sorted_list_notation(stored: dict[str, Any]) -> Notation:
    before = frozenset((tuple(one), tuple(other)) for one, other in stored["before"])
    return SortedListNotation(frozenset(stored["keywords"]), before, _aligner(stored))


_READERS = {"clauses": _clause_notation, "sorted_list": _sorted_list_notation}
