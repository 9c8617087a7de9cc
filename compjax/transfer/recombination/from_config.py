"""Applying a config's recombination settings, and choosing from the data those it leaves open."""

import logging
from typing import Any

from compjax.interface.job import Choice, Chooser
from compjax.keys import seed_key
from compjax.transfer.config import TransferConfig
from compjax.transfer.recombination.assembly import PLAIN, with_form
from compjax.transfer.recombination.choice import MIN_FIDELITY, choose_form
from compjax.transfer.training import TransferExperiment

# The trials choose these settings if the config leaves them as None.
_CHOSEN_SETTINGS = "real_share", "jitter"
_SEPARATOR_SETTINGS = "separator_width", "code_size", "code_penalty", "cohesion"
_log = logging.getLogger(__name__)


def with_recombination(
    config: TransferConfig, plain: TransferExperiment, has_own_extractor: bool
) -> tuple[TransferExperiment, Chooser | None]:
    """Returns the experiment to train, and a `Chooser` if trials must complete it first.

    If the config fixes the form, the real share and jitter, the experiment already recombines.
    Otherwise it is `plain`, and the runner calls the chooser later.
    """
    values = {name: getattr(config, name) for name in _CHOSEN_SETTINGS}
    given = {name: value for name, value in values.items() if value is not None}
    settings: dict[str, Any] = {name: getattr(config, name) for name in _SEPARATOR_SETTINGS}
    settings["keep_extractor"] = has_own_extractor

    def choose(plain: TransferExperiment) -> Choice:
        _log.info("Trying forms of composition on the training data.")
        # All seeds use the same key here, so that they get one choice and share one program.
        choice = choose_form(seed_key(0), plain, str(config.recombine), **settings) | given
        summary = _summary(choice, config.recombine == "auto")
        _log.info("%s", summary)
        return choice | {"summary": summary}

    def apply(plain: TransferExperiment, choice: Choice) -> TransferExperiment:
        chosen = {name: choice[name] for name in _CHOSEN_SETTINGS}
        return with_form(plain, choice["chosen"], **chosen, **settings)

    if config.recombine != "auto" and len(given) == len(_CHOSEN_SETTINGS):
        return apply(plain, {"chosen": config.recombine, **given}), None
    return plain, Chooser(choose, apply)


def _summary(choice: Choice, was_automatic: bool) -> str:
    """Describes the choice and its evidence, for the log and the result's notes."""
    if choice["chosen"] == PLAIN:
        training = "plain training, without recombination"
    else:
        training = f"the {choice['chosen']} form, with {choice['real_share']:.0%} real samples"
        training += " and jitter" if choice["jitter"] else ""
    if any(choice["fidelity"].values()):
        tried = ", ".join(f"{name} {value:.2f}" for name, value in choice["fidelity"].items())
        evidence = (
            f"Fidelity measures how recognizable a form's recombined samples are: {tried}. "
            f"A form fits the data if it reaches {MIN_FIDELITY}."
        )
    else:
        evidence = (
            "No form could be evaluated. That needs at least two components, labels that each "
            "occur in several combinations, and a classifier that learns in a quarter of the steps."
        )
    return f"{'Chose' if was_automatic else 'As requested, training uses'} {training}. {evidence}"
