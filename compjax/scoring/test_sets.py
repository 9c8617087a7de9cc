"""Identifies a test set by its items, their cases and the metric that scores them.

Resuming a run, comparing two runs and grouping runs in a report all use `TestSet` to decide whether
accuracies were measured on the same thing. An item's *content id* is a hash of its content, so it
stays the same in any file and in any order.
"""

import dataclasses
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from compjax.scoring import metrics

BY_TOKENIZATION = "right_only_as_tokens"
"""The key for a result's share of answers that are right only thanks to `TestSet.ignores`."""
_ID_BYTES = 8


def content_id(*content: str | bytes) -> str:
    """Returns 16 hexadecimal digits that depend only on an item's content."""
    parts = (part.encode(errors="replace") if isinstance(part, str) else part for part in content)
    return hashlib.blake2b(b"\t".join(parts), digest_size=_ID_BYTES).hexdigest()


def pair_ids(pairs: Iterable[Sequence[Sequence[str]]]) -> list[str]:
    """Returns the content id of each pair of a command and a target, which are given as words."""
    return [content_id(*map(" ".join, pair)) for pair in pairs]


def id_of_copy(content: str, copy: int) -> str:
    """Returns an item's id: its content id, with the suffix `-2` for a second copy, and so on."""
    return content if copy == 1 else f"{content}-{copy}"


def item_ids(content_ids: Iterable[str]) -> list[str]:
    """Returns a unique id for each item, by numbering the copies of one that repeats."""
    copies: Counter[str] = Counter()
    ids = []
    for content in content_ids:
        copies[content] += 1
        ids.append(id_of_copy(content, copies[content]))
    return ids


def content_id_of(item_id: str) -> str:
    """Returns the id that all copies of an item share."""
    return item_id.partition("-")[0]


def data_checksum(config: Mapping[str, Any], checksums: Mapping[str, str]) -> str:
    """Hashes what a stored config and its data's checksums say about the test data."""
    tested = [config["method"], config["task"], *map(checksums.get, ("test", "seen_combinations"))]
    return hashlib.sha256(json.dumps(tested).encode()).hexdigest()


def _digest(values: Iterable[Any]) -> str:
    return hashlib.sha256(json.dumps(sorted(values)).encode()).hexdigest()


@dataclasses.dataclass(frozen=True)
class TestSet:
    """What a test accuracy was measured on. A result stores it as `test_set`.

    It does not depend on the order of the items, the name of their file, or how many a run scores.

    Attributes:
        items: A hash of the items' ids, or None for a run whose items have no ids.
        cases: A hash of each item's case, an empty string if there are no cases, or None if it is
            not known.
        metric: The name of the metric.
        metric_version: A hash of the metric's source, if the metric is the user's own.
        ignores: What the run's tokenization hides from the metric: `letter case`, `spacing`, or
            both.
        checksum: A hash of the test data as the run read it, which is used if items have no ids.
        labelled: The content id and the case of each item, as far as known. It is not stored.
    """

    __test__ = False  # Without this, pytest would take the class for a group of tests.

    items: str | None = None
    cases: str | None = ""
    metric: str = "exact"
    metric_version: str | None = None
    ignores: tuple[str, ...] = ()
    checksum: str = ""
    labelled: frozenset[tuple[str, str]] = dataclasses.field(default=frozenset(), repr=False)

    @classmethod
    def of(
        cls,
        content_ids: Sequence[str],
        cases: Sequence[str] | None = None,
        metric: str = "exact",
        ignores: tuple[str, ...] = (),
    ) -> Self:
        """Describes a test set, given each item's `content_id` and any case."""
        labelled = list(zip(content_ids, cases or [""] * len(content_ids), strict=True))
        hashes = _digest(content_ids), _digest(labelled) if cases else ""
        return cls(*hashes, metric, metrics.version(metric), ignores, labelled=frozenset(labelled))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Reads what `to_json` wrote."""
        return cls(**{**stored, "ignores": tuple(stored["ignores"])})

    def to_json(self) -> dict[str, Any]:
        """Returns the fields in the types that JSON gives back."""
        stored = {name: value for name, value in vars(self).items() if name != "labelled"}
        return stored | {"ignores": list(self.ignores)}

    def differences(self, other: "TestSet") -> list[str]:
        """Lists what differs between two test sets: `items`, `cases`, `metric` or `ignores`."""
        has_ids = self.items and other.items
        differs = {
            "items": self.items != other.items if has_ids else self.checksum != other.checksum,
            "cases": self._has_other_cases(other),
            "metric": (self.metric, self.metric_version) != (other.metric, other.metric_version),
            "ignores": self.ignores != other.ignores,
        }
        return [name for name, is_different in differs.items() if is_different]

    def _has_other_cases(self, other: "TestSet") -> bool:
        """Compares the hashes of the cases, or else the cases of the items that both sets know."""
        if self.cases is not None and other.cases is not None:
            return self.cases != other.cases
        ours, theirs = ({item for item, _ in each.labelled} for each in (self, other))
        agreed = {item for item, _ in self.labelled & other.labelled}
        return agreed != ours & theirs

    @property
    def scoring(self) -> str:
        """A description of the metric for a reader, as in `exact, ignoring letter case`."""
        ignoring = f", ignoring {' and '.join(self.ignores)}" if self.ignores else ""
        return self.metric + ignoring
