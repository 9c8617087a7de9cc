"""An argument parser whose flags come from settings, and whose `--help` shows the common ones."""

import argparse
import dataclasses
from collections.abc import Container, Iterable
from typing import Any, NoReturn

from compjax.errors import InputError
from compjax.settings import Columns, Files, Groups, Numbers, Settings, base_type, choices, flag

_SEVERAL = {Files: "FILE", Columns: "COLUMN", Numbers: "N"}
_LISTED_CHOICES = 30  # characters; a longer list of choices goes into the flag's help text


class Parser(argparse.ArgumentParser):
    """Leaves out the flags that were not given, so that a preset or a row can fill them in."""

    def __init__(self, **options: Any) -> None:
        # Abbreviations are off, because a later flag could make one in a script ambiguous.
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def show_only(self, common: Container[str]) -> None:
        """Hides all other flags from `--help`, and adds `--help-all`, which shows every flag."""
        hidden = {
            action: action.help
            for action in self._actions
            if action.option_strings and action.dest not in common and action.dest != "help"
        }

        class ShowAll(argparse.Action):
            def __call__(self, parser: Any, *arguments: Any, **named: Any) -> None:
                for action, text in hidden.items():
                    action.help = text
                parser.print_help()
                parser.exit()

        for action in hidden:
            action.help = argparse.SUPPRESS
        self.add_argument("--help-all", action=ShowAll, nargs=0, help="show every flag, by topic")


def add_settings(
    group: Any, settings: type[Settings], names: Iterable[str], show_defaults: bool = True
) -> None:
    """Adds a flag for each of these settings to a parser, or to one of its groups."""
    fields = {field.name: field for field in dataclasses.fields(settings)}
    for field in (fields[name] for name in names):
        kind, text = base_type(field), field.metadata["help"]
        options: dict[str, Any]
        if listed := list(choices(field)):
            options = {"choices": listed}
            if len(",".join(listed)) > _LISTED_CHOICES:
                options["metavar"], text = "NAME", f"{text}; one of {', '.join(listed)}"
        elif field.name == "json":
            options = {"action": "store_true"}
        elif kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif kind == Groups:
            options = {"action": "append", "nargs": "+", "metavar": "WORD"}
        elif kind in _SEVERAL:
            options = {"nargs": "+", "metavar": _SEVERAL[kind]}
        else:
            name = "PATH" if field.metadata["path"] else {int: "N", float: "X", str: "TEXT"}[kind]
            options = {"type": kind, "metavar": name}
        has_default = field.default is not None and kind != Groups and field.name != "json"
        if show_defaults and has_default and "(default" not in text:
            text += f" [{field.default}]"
        group.add_argument(flag(field.name), help=text, **options)
