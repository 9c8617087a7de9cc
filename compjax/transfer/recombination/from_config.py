"""A config's recombination: what it leaves to the data, and what a run says of the choice."""

import logging
from typing import Any

from compjax.interface.job import Choice, Chooser
from compjax.keys import seed_key
from compjax.transfer.config import TransferConfig
from compjax.transfer.recombination.assembly import PLAIN, with_form
from compjax.transfer.recombination.choice import LEAST_FIDELITY, choose_form
from compjax.transfer.training import TransferExperiment

_SUITED = "real_share", "jitter"  # to the data, where they are None
_SEPARATOR = "separator_width", "code_size", "code_penalty", "cohesion"
_log = logging.getLogger(__name__)


def recombining(
    config: TransferConfig, plain: TransferExperiment, has_own_extractor: bool
) -> tuple[TransferExperiment, Chooser | None]:
    """The experiment in the config's form; or as it is, with what will choose one."""
    given = {name: value for name in _SUITED if (value := getattr(config, name)) is not None}
    settings: dict[str, Any] = {name: getattr(config, name) for name in _SEPARATOR}
    settings["keep_extractor"] = has_own_extractor

    def choose(plain: TransferExperiment) -> Choice:
        """With one key for all seeds, so that they share a program."""
        _log.info("Trying forms of composition on the training data.")
        choice = choose_form(seed_key(0), plain, str(config.recombine), **settings) | given
        _log.info("%s", summary := _summary(choice, config.recombine == "auto"))
        return choice | {"summary": summary}

    def apply(plain: TransferExperiment, choice: Choice) -> TransferExperiment:
        return with_form(plain, choice["chosen"], **{x: choice[x] for x in _SUITED}, **settings)

    if config.recombine != "auto" and len(given) == len(_SUITED):
        return apply(plain, {"chosen": config.recombine, **given}), None
    return plain, Chooser(choose, apply)


def _summary(choice: Choice, was_free: bool) -> str:
    what = f"the {choice['chosen']} form, with {choice['real_share']:.0%} real samples"
    what += " and jitter" if choice["jitter"] else ""
    what = "plain training" if choice["chosen"] == PLAIN else what
    tried = ", ".join(f"{name} {value:.2f}" for name, value in choice["fidelity"].items())
    evidence = (
        f"Fidelity of recombined training samples: {tried}. A form fits from {LEAST_FIDELITY} on."
        if any(choice["fidelity"].values())
        else "No form could be judged: that takes two labels, each with several partners, and a "
        "classifier that learns in a quarter of the steps."
    )
    return f"{'Chose' if was_free else 'Was given'} {what}. {evidence}"
