"""Choosing a form of composition, or none, from the training data alone."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, PyTree

from compjax.keys import stream
from compjax.transfer.networks import Samples, is_image
from compjax.transfer.recombination.assembly import FACTORS, FORMS, PLAIN, with_form
from compjax.transfer.recombination.combinations import are_familiar, familiar_share, withhold
from compjax.transfer.recombination.neighbours import jittered
from compjax.transfer.recombination.occlusion import MAX_LAYERS
from compjax.transfer.sampling import Batch, ReadyMade, distinct_samples
from compjax.transfer.training import TransferExperiment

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


def _pool_size(shape: tuple[int, ...]) -> int:
    return min(_POOL_SAMPLES, _POOL_VALUES // math.prod(shape))


@jax.jit
def _labels(judge: TransferExperiment, params: PyTree, x: Samples) -> Array:
    with jax.default_matmul_precision(judge.matmul_precision):
        return judge.model.labels(params, judge.model.extract(params, x))


def _is_right(judge: TransferExperiment, params: PyTree, batch: Batch) -> np.ndarray:
    x, labels = map(np.asarray, batch)
    pieces = np.resize(x, (-(-len(x) // _JUDGED_AT_ONCE), _JUDGED_AT_ONCE, *x.shape[1:]))
    return np.concatenate([_labels(judge, params, piece) for piece in pieces])[: len(x)] == labels


def _real_share(known: np.ndarray, fidelity: float) -> float:
    """Enough for seen combinations to keep their share of a batch, and more for a form in doubt."""
    unfamiliar = max(1e-6, 1 - familiar_share(known))
    for_seen, for_doubt = 1 - (1 - _SEEN_SHARE) / unfamiliar, 2 * (_SURE_FIDELITY - fidelity)
    return round(max(_LEAST_REAL_SHARE, for_seen, min(for_doubt, _MOST_FOR_DOUBT)), 1)


def _hold_back(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to judge on, and those to train on.

    Where a file has hardly two samples of any combination, all rows serve for both.
    """
    held, kept = np.split(np.arange(len(labels)), [len(labels) // 6])
    held = held[are_familiar(labels[held], labels[kept])]
    return (held, kept) if len(held) >= _LEAST_COUNTED else (np.arange(len(labels)),) * 2


class _Trials:
    """Brief trainings on a pool of training samples, which are judged on others.

    The judge learns all combinations. A form is denied some, and has to make samples of those.
    """

    def __init__(self, key: PRNGKeyArray, experiment: TransferExperiment, drawn: Any) -> None:
        (x, labels), (held, kept) = drawn, _hold_back(drawn[1])
        self.key, self.held, self.known = key, (x[held], labels[held]), labels[kept]
        is_withheld = withhold(self.known)
        spared = ~is_withheld(labels)
        can_withhold = spared[held].any() and not spared[held].all()
        self.is_tested = is_withheld if can_withhold else lambda y: np.ones(len(y), bool)
        spared |= not can_withhold

        def on(rows: np.ndarray) -> TransferExperiment:
            pool = jax.device_put(ReadyMade(x[rows], labels[rows]))
            return experiment.replace(
                **dict.fromkeys(["train_data", "seen_data", "unseen_data"], pool),
                seen_combinations=self.known[:1],  # nothing is scored, so they are never read
                steps=math.ceil(_TRIAL_SHARE * experiment.steps),
            )

        self.brief, self.denied = on(kept), on(kept[spared[kept]])
        rows = np.random.RandomState(0).choice(held[spared[held]], _pool_size(x.shape[1:]) // 2)
        self.sources = x[rows], labels[rows]

    def _trained(self, experiment: TransferExperiment) -> Callable[[Batch], np.ndarray]:
        params = experiment.train(stream(self.key, "judge"))[0].params
        return functools.partial(_is_right, experiment, params)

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
        trial: Any = with_form(self.denied, form, **settings)
        x, labels = jax.device_get(trial.trial(stream(self.key, form), self.sources))
        is_new = (labels != self.sources[1]).any(axis=1)
        (rows,) = np.nonzero(is_new & self.is_tested(labels) & are_familiar(labels, self.known))
        if len(rows) < _LEAST_COUNTED:
            return 0.0
        has_own_model = trial.model != self.brief.model
        judge = (
            self._trained(self.brief.replace(model=trial.model)) if has_own_model else self._judge
        )
        right = judge((x[rows], labels[rows]))
        # If that is enough beside a faultless judge, the slower one need not be trained.
        if has_own_model and (least := fidelity(np.ones_like(right), right)) >= _ENOUGH_FIDELITY:
            return float(least)
        if self._real is None:
            return None
        real = self._real[self.is_tested(self.held[1])]
        return float(fidelity(real if real.any(axis=0).all() else self._real, right))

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
    quarter of the steps. A fifth of the seen combinations are kept from the forms. The classifier
    then judges real samples of those, and the ones that each form makes of others. This decides
    which program to run, so it is not for `jit`.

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
        >>> x, y = np.eye(2), np.array([0, 1])  # with one label, there is nothing to recombine
        >>> data = {"train_x": x, "train_y": y, "test_x": x, "test_y": y}
        >>> experiment = compjax.build(compjax.transfer_config(data=data, variant="standard"))
        >>> compjax.transfer.choose_form(jax.random.key(0), experiment)["chosen"]
        'plain'
    """
    shape, classes = experiment.sample_shape, experiment.classes
    if len(classes) == 1:
        chosen = PLAIN if form == "auto" else form
        return {"chosen": chosen, "fidelity": {}, "real_share": 1.0, "jitter": False}
    draw = jax.jit(distinct_samples, static_argnums=2)
    drawn = jax.device_get(draw(stream(key, "pool"), experiment.train_data, _pool_size(shape)))
    trials, found = _Trials(key, experiment, drawn), {}
    for name in dict.fromkeys(_candidates(shape, len(classes)) if form == "auto" else [form]):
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
        "real_share": 1.0 if form == PLAIN else _real_share(drawn[1], found.get(form, 1)),
        "jitter": has_layers and trials.allows_jitter(),
    }
