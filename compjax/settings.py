"""Declaring, checking and storing settings. Each declaration also makes a command-line flag."""

import contextlib
import dataclasses
import enum
import numbers
import os
import re
import reprlib
import types
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NewType, Self

from compjax.errors import Faults, InputError, nearest
from compjax.in_memory import InMemory

Groups = tuple[tuple[str, ...], ...]
Files = NewType("Files", tuple[str, ...])  # parallel ones; a single one stays a `str`
Columns = NewType("Columns", tuple[str, ...])
Numbers = NewType("Numbers", tuple[int, ...])
MAX_COUNT = 2**31 - 1


class Role(enum.Enum):
    """What a setting decides, and so which runs can share a training."""

    DEFAULTS = enum.auto()  # only fills in other settings
    TRAINING = enum.auto()
    EVALUATION = enum.auto()


def setting(
    default: Any,
    help: str,
    role: Role = Role.TRAINING,
    *,
    at_least: float = 0,
    at_most: float = MAX_COUNT,
    choices: Collection[str] | None = None,
    path: bool = False,
    in_memory: type | None = None,
) -> Any:
    """A field of a `Config`. It is checked against its annotation, and gets a command-line flag.

    Args:
        default: Its value unless a preset or the user gives another.
        help: What `--help` says of it.
        role: What it decides. `compjax evaluate` may change those of `Config.Role.EVALUATION`.
        at_least: The lowest value of a number.
        at_most: The highest.
        choices: The values of a text, such as the keys of a table.
        path: It only says where data lies; the data's checksum tells whether that is the same.
        in_memory: For a path, the type of the data itself, which may be given in its place.

    Examples:
        >>> import compjax
        >>> rate = compjax.setting(0.1, "the learning rate", at_most=1)
        >>> rate.default
        0.1
    """
    metadata = {"help": help, "role": role, "range": (at_least, at_most), "choices": choices}
    return dataclasses.field(
        default=default, metadata=metadata | {"path": path, "in_memory": in_memory}
    )


def take(given: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Removes those of the names that are given, and returns them."""
    return {name: given.pop(name) for name in names if name in given}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def spelled(value: Any) -> str:
    """A setting's value, with a slash between groups of words."""
    if not isinstance(value, list | tuple):
        return str(value)
    return (" / " if value and isinstance(value[0], list | tuple) else " ").join(
        map(spelled, value)
    )


def from_text(field: dataclasses.Field[Any], text: str) -> Any:
    """A value as it is typed on a command line. `checked` then refuses one that is none."""
    kind = base_type(field)
    if kind is bool:
        return {"true": True, "false": False}.get(text.casefold(), text)
    if kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


def as_flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return f"{flag(name)} {spelled(value)}"


def base_type(field: dataclasses.Field[Any]) -> Any:
    """The field's type without its `| None`."""
    if typing.get_origin(field.type) in (typing.Union, types.UnionType):
        return typing.get_args(field.type)[0]
    return field.type


def choices(field: dataclasses.Field[Any]) -> dict[str, Any]:
    """The values that a field may take, by their spelling; none where any of its type will do."""
    kind = base_type(field)
    listed = typing.get_args(kind) if typing.get_origin(kind) is Literal else ()
    return {str(choice): choice for choice in field.metadata["choices"] or listed}


def _groups(value: Any) -> Groups | None:
    """Reads "a b", ["a", "b"] and [["a", "b"]] as one group."""
    if isinstance(value, str):
        value = value.split()
    if not isinstance(value, Sequence):
        return None
    if all(isinstance(word, str) for word in value):
        value = [value]
    groups = [group.split() if isinstance(group, str) else group for group in value]
    if all(isinstance(g, Sequence) and all(isinstance(word, str) for word in g) for g in groups):
        return tuple(tuple(group) for group in groups)
    return None


def checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """`value` as the plain Python type that `field` declares."""
    kind = base_type(field)
    if value is None and kind is not field.type:
        return None
    if allowed := choices(field):
        if str(value) in allowed:
            return allowed[str(value)]
        expected = "one of " + ", ".join(allowed)
    elif kind in (int, float):
        low, high = field.metadata["range"]
        number = numbers.Integral if kind is int else numbers.Real
        is_number = isinstance(value, number) and not isinstance(value, bool)
        if is_number and low <= value <= high:
            return kind(value)
        expected = f"a {'whole number' if kind is int else 'number'} from {low} to {high:,}"
    elif kind == Groups:
        if (groups := _groups(value)) is not None:
            return groups
        expected = "words, or lists of words"
    elif kind is Columns:
        names = value.split() if isinstance(value, str) else value
        if isinstance(names, Sequence) and len(names) in (2, 3):
            return tuple(map(str, names))
        expected = "the columns of the command, the target and perhaps the case"
    elif kind is Numbers:
        low, high = field.metadata["range"]
        words = value.split() if isinstance(value, str) else value
        texts = list(map(str, words)) if isinstance(words, Iterable) else []
        if texts and all(re.fullmatch("[0-9]{1,10}", x) and low <= int(x) <= high for x in texts):
            return tuple(map(int, texts))
        expected = f"whole numbers from {low} to {high:,}"
    elif field.metadata["path"]:
        several = kind is Files and isinstance(value, list | tuple) and len(value) in (1, 2)
        paths = value if several else [value]
        if all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in paths):
            return os.fspath(paths[0]) if len(paths) == 1 else tuple(map(os.fspath, paths))
        is_list = isinstance(value, list | tuple) and value
        is_data = not isinstance(value[0] if is_list else value, str | bytes | os.PathLike)
        if is_data and isinstance(value, field.metadata["in_memory"] or ()):
            return InMemory.of(value)
        expected = "a file, or two parallel ones" if kind is Files else "a path"
    elif isinstance(value, kind):
        return value
    else:
        expected = f"a {kind.__name__}"
    raise InputError(f"{flag(field.name)} must be {expected}, not {reprlib.repr(value)}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A frozen dataclass whose fields are checked when it is made."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Checks some settings by name, before the others are known."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        faults, good = Faults(), {}
        for name, value in values.items():
            with faults.noted():
                if name not in fields:
                    raise InputError(f"There is no setting {name!r}.{nearest(name, fields)}")
                good[name] = checked(fields[name], value)
        faults.raise_any()
        return good

    @classmethod
    def names(cls, *roles: Role) -> list[str]:
        """The settings in these roles."""
        return [field.name for field in dataclasses.fields(cls) if field.metadata["role"] in roles]

    @classmethod
    def paths(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if field.metadata["path"]]

    def select(self, *roles: Role) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names(*roles)}

    def replace(self, **changes: Any) -> Self:
        """A copy with these settings changed. It fills in no defaults."""
        return dataclasses.replace(self, **self.check(changes))
