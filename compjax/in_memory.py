"""Lets a config hold the data itself where it would otherwise hold the path of a file."""

import copy
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, Self


def _as_strings(value: Any) -> str | list[str]:
    return list(map(str, value)) if isinstance(value, Iterable) else str(value)


class InMemory(str):
    """A string such as "in memory, 3fa2c1d09b7e" that carries the data as its `content`.

    A stored config keeps only the string, which ends with a hash of the data.
    """

    content: Any
    _PREFIX = "in memory, "

    @classmethod
    def of(cls, content: Any) -> Self:
        """Copies and hashes the data, which is a mapping of arrays or an iterable of rows."""
        digest = hashlib.sha256()
        if isinstance(content, Mapping):
            import numpy as np  # The import is late because `--help` loads this module.

            content = {str(name): np.array(x) for name, x in sorted(content.items())}
            for name, x in content.items():
                digest.update(repr([name, x.shape, x.dtype.name]).encode() + x.tobytes())
        else:
            content = copy.deepcopy(list(content))
            digest.update(json.dumps(content, default=_as_strings).encode())
        placeholder = cls(cls._PREFIX + digest.hexdigest()[:12])
        placeholder.content = content
        return placeholder

    @classmethod
    def is_placeholder(cls, value: Any) -> bool:
        """Returns whether a value is an `InMemory`, or the string that a run stored for it."""
        return isinstance(value, str) and value.startswith(cls._PREFIX)

    def __deepcopy__(self, memo: Any) -> Self:
        """Returns this object, so that `dataclasses.asdict` does not copy the data."""
        return self
