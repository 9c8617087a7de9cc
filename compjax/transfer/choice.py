"""Choosing a form of composition, or none, from the training data alone."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree

from compjax.keys import stream
from compjax.transfer.neighbours import jittered
from compjax.transfer.networks import Samples, is_image
from compjax.transfer.occlusion import MAX_LAYERS
from compjax.transfer.recombiners import FACTORS, FORMS, PLAIN, with_form
from compjax.transfer.sampling import Batch, ReadyMade, distinct_samples
from compjax.transfer.training import TransferExperiment

Labels = Int[ArrayLike, "samples components"]

# Chosen on validation data: the fidelity at which a form fits, at which no other is tried, and
# that images must keep when they are shifted by a pixel.
LEAST_FIDELITY, _ENOUGH_FIDELITY, _LEAST_JITTERED = 0.65, 0.85, 0.8
_SEEN_SHARE, _LEAST_REAL_SHARE = 0.55, 0.1
_SURE_FIDELITY, _MOST_FOR_DOUBT = 0.95, 0.6
_TRIAL_SHARE = 1 / 4  # of the training's steps
_POOL_SAMPLES, _POOL_VALUES = 12_000, 2**26  # of which a sixth is held back
_LEAST_COUNTED = 20
_JUDGED_AT_ONCE = 20


def _candidates(shape: tuple[int, ...], components: int) -> Iterator[str]:
    """The forms that samples of this shape may have, with the likelier first. Some come twice."""
    has_colours = len(shape) > 1 and shape[-1] > 1
    if not is_image(shape):
        yield from ["concatenative", "additive", *["multiplicative"] * has_colours]
        return
    yield from ["multiplicative"] * (has_colours and components == 2)
    yield from [FACTORS, "additive", *["occlusive"] * (components <= MAX_LAYERS)]
    # A file's sequences of vectors are read as grey images.
    yield "multiplicative" if has_colours else "concatenative"


def fidelity(
    real: Bool[ArrayLike, "samples components"],
    recombined: Bool[ArrayLike, "others components"],
) -> Float[Array, ""]:
    """How well recombined samples show their new labels, as a share of how well real ones do.

    ```
    fidelity = prod_k  accuracy_k(recombined) / accuracy_k(real)
    ```

    Args:
        real: Whether a classifier is right on each label of real samples that it has not met.
        recombined: The same, for recombined samples of combinations that it has met.

    Examples:
        >>> import jax.numpy as jnp
        >>> from compjax import transfer
        >>> real, recombined = jnp.array([[True, True]]), jnp.array([[True, True], [True, False]])
        >>> float(transfer.fidelity(real, recombined))
        0.5
    """
    return jnp.prod(jnp.mean(recombined, axis=0) / jnp.mean(real, axis=0))


def _are_familiar(labels: Labels, known: Labels, classes: tuple[int, ...]) -> np.ndarray:
    """Whether every two labels of a row occur together among the known ones."""
    familiar = np.ones(len(np.asarray(labels)), bool)
    for j, k in itertools.combinations(range(len(classes)), 2):
        pairs, met = (
            np.asarray(y)[:, j] * classes[k] + np.asarray(y)[:, k] for y in (labels, known)
        )
        familiar &= np.isin(pairs, met)
    return familiar


@jax.jit
def _is_right(judge: TransferExperiment, params: PyTree, batch: Batch) -> Array:
    def answer(x: Samples) -> Array:
        return judge.model.labels(params, judge.model.extract(params, x))

    (x, labels), size = batch, _JUDGED_AT_ONCE
    padded = jnp.resize(x, (-(-len(x) // size), size, *x.shape[1:]))
    with jax.default_matmul_precision(judge.matmul_precision):
        return jax.lax.map(answer, padded).reshape(-1, labels.shape[1])[: len(x)] == labels


def _real_share(known: np.ndarray, classes: tuple[int, ...], fidelity: float) -> float:
    """Enough for seen combinations to keep their share of a batch, and more for a form in doubt."""
    rng = np.random.RandomState(0)
    drawn = np.stack([rng.choice(np.unique(column), 10_000) for column in known.T], axis=1)
    unfamiliar = max(1e-6, 1 - float(_are_familiar(drawn, known, classes).mean()))
    for_seen, for_doubt = 1 - (1 - _SEEN_SHARE) / unfamiliar, 2 * (_SURE_FIDELITY - fidelity)
    return round(max(_LEAST_REAL_SHARE, for_seen, min(for_doubt, _MOST_FOR_DOUBT)), 1)


class _Trials:
    """Brief trainings on a pool of training samples, which are judged on others."""

    def __init__(self, key: PRNGKeyArray, experiment: TransferExperiment, drawn: Any) -> None:
        (x, labels), cut = drawn, len(drawn[1]) // 6
        self.key, self.held, self.known = key, (x[:cut], labels[:cut]), labels[cut:]
        pool = jax.device_put(ReadyMade(x[cut:], labels[cut:]))
        self.brief = experiment.replace(
            **dict.fromkeys(["train_data", "seen_data", "unseen_data"], pool),
            seen_combinations=self.known[:1],  # nothing is scored, so they are never read
            steps=math.ceil(_TRIAL_SHARE * experiment.steps),
        )

    def _trained(self, experiment: TransferExperiment) -> Callable[[Batch], np.ndarray]:
        params = experiment.train(stream(self.key, "judge"))[0].params
        return lambda batch: np.asarray(_is_right(experiment, params, batch))

    @functools.cached_property
    def _judge(self) -> Callable[[Batch], np.ndarray]:
        return self._trained(self.brief)

    @functools.cached_property
    def _real(self) -> np.ndarray | None:
        """None if the judge does little more than guess, for it would then pass anything."""
        right = self._judge(self.held)
        guessed = np.array([np.bincount(column).max() for column in self.held[1].T]) / len(right)
        has_learned = (right.mean(axis=0) - guessed).sum() > 0.1 * (1 - guessed).sum()
        return right if has_learned and right.any(axis=0).all() else None

    def fidelity(self, form: str, settings: dict[str, Any]) -> float | None:
        """None where it cannot be judged."""
        if form != FACTORS and self._real is None:
            return None
        trial: Any = with_form(self.brief, form, **settings)
        mixed = jax.device_get(trial.trial(stream(self.key, form), self.held))
        counted = _are_familiar(mixed[1], self.known, self.brief.classes)
        counted &= (mixed[1] != self.held[1]).any(axis=1)
        if counted.sum() < _LEAST_COUNTED:
            return 0.0
        has_own_model = trial.model != self.brief.model
        judge = (
            self._trained(self.brief.replace(model=trial.model)) if has_own_model else self._judge
        )
        right = judge(mixed)[counted]
        # If that is enough beside a faultless judge, the slower one need not be trained.
        if has_own_model and (least := fidelity(np.ones_like(right), right)) >= _ENOUGH_FIDELITY:
            return float(least)
        return None if self._real is None else float(fidelity(self._real, right))

    def allows_jitter(self) -> bool:
        x, labels = self.held
        if not is_image(x.shape[1:]) or self._real is None:
            return False
        shift = jax.jit(jittered, static_argnums=2)
        shifted = shift(stream(self.key, "jitter"), x.reshape(len(x), -1, x.shape[3]), x.shape[2])
        right = self._judge((shifted.reshape(x.shape), labels))
        return bool(fidelity(self._real, right) >= _LEAST_JITTERED)


def choose_form(
    key: PRNGKeyArray, experiment: TransferExperiment, form: str = "auto", **settings: Any
) -> dict[str, Any]:
    """Tries the forms on training data, and takes the one of the highest `fidelity`, or none.

    The experiment's classifier trains on real samples, and each form's separator alone, for a
    quarter of the steps. That classifier then judges held-back samples, as they are and as each
    form recombines them. This decides which program to run, so it is not for `jit`.

    Args:
        key: For all trials.
        experiment: One with no decoder. Of its data, only `train_data` is read.
        form: Any but `auto` is the only one tried, and is chosen whatever its fidelity.
        **settings: The separator's, as `with_form` takes them.

    Returns:
        The `chosen` form, or `plain`; the `fidelity` of each that was tried; and the `real_share`
        and the `jitter` that suit the data.

    Examples:
        >>> import compjax, jax, numpy as np
        >>> x, y = np.eye(2), np.array([[0, 0], [1, 1]])  # too few to judge by
        >>> data = {"train_x": x, "train_y": y, "test_x": x, "test_y": y}
        >>> experiment = compjax.build(compjax.transfer_config(data=data, variant="standard"))
        >>> compjax.transfer.choose_form(jax.random.key(0), experiment)["chosen"]
        'plain'
    """
    shape, classes = experiment.sample_shape, experiment.classes
    count = min(_POOL_SAMPLES, _POOL_VALUES // math.prod(shape))
    draw = jax.jit(distinct_samples, static_argnums=2)
    drawn = jax.device_get(draw(stream(key, "pool"), experiment.train_data, count))
    trials, found = _Trials(key, experiment, drawn), {}
    can_judge = len(classes) > 1 and len(trials.held[1]) >= _LEAST_COUNTED
    names = dict.fromkeys(_candidates(shape, len(classes)) if form == "auto" else [form])
    for name in names if can_judge else ():
        if (value := trials.fidelity(name, settings)) is not None:
            found[name] = round(value, 3)
            if value >= _ENOUGH_FIDELITY:
                break
    if form == "auto":
        passed = [name for name, value in found.items() if value >= LEAST_FIDELITY]
        form = max(passed, key=found.__getitem__, default=PLAIN)
    has_layers = form in found and form in FORMS and FORMS[form].has_layers
    return {
        "chosen": form,
        "fidelity": found,
        "real_share": 1.0 if form == PLAIN else _real_share(drawn[1], classes, found.get(form, 1)),
        "jitter": has_layers and trials.allows_jitter(),
    }
