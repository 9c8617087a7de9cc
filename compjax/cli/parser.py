"""An argument parser whose flags come from settings, and whose `--help` shows the common ones."""

import argparse
import dataclasses
from collections.abc import Container, Iterable
from typing import Any, NoReturn

from compjax.config import Config
from compjax.errors import InputError
from compjax.settings import Columns, Files, Groups, Numbers, Settings, base_type, choices, flag

# A setting of one of these types takes several values, which `--help` calls by this name.
_LIST_METAVARS = {Files: "FILE", Columns: "COLUMN", Numbers: "N"}
_METAVARS = {int: "N", float: "X", str: "TEXT"}
# A list of choices with more characters than this moves from beside the flag into its help text.
_LONGEST_CHOICES = 30


class Parser(argparse.ArgumentParser):
    """A parser that returns only the flags that were given, so that a preset can fill the rest."""

    def __init__(self, **options: Any) -> None:
        # Abbreviations are off, because a new flag could make one ambiguous and break a script.
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def show_only(self, common: Container[str]) -> None:
        """Limits `--help` to the `common` flags, and adds `--help-all`, which shows every flag."""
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
        self.add_argument(
            "--help-all", action=ShowAll, nargs=0, help="show every flag, grouped by topic"
        )


def _default_text(settings: type[Settings], field: dataclasses.Field[Any]) -> str:
    """Returns a flag's default in brackets, with both presets' values if they differ."""
    quick = paper = field.default
    if issubclass(settings, Config):
        quick, paper = (
            settings.defaults_for({"preset": preset}).get(field.name, field.default)
            for preset in ("quick", "paper")
        )
    if quick is None or paper is None:
        return ""
    return f" [{quick}]" if quick == paper else f" [quick: {quick}, paper: {paper}]"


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
            if len(",".join(listed)) > _LONGEST_CHOICES:
                options["metavar"] = "NAME"
                text = f"{text.rstrip('.')}. Choices: {', '.join(listed)}"
        elif field.name == "json":
            options = {"action": "store_true"}
        elif kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif kind == Groups:
            options = {"action": "append", "nargs": "+", "metavar": "WORD"}
        elif kind in _LIST_METAVARS:
            options = {"nargs": "+", "metavar": _LIST_METAVARS[kind]}
        else:
            metavar = "PATH" if field.metadata["path"] else _METAVARS[kind]
            options = {"type": kind, "metavar": metavar}
        if show_defaults and kind != Groups and field.name != "json" and "(default" not in text:
            text += _default_text(settings, field)
        group.add_argument(flag(field.name), help=text, **options)
