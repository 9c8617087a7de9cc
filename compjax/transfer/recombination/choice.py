"""How `--variant best` chooses a form of composition from the training data alone.

A sample has several components, such as shape and colour, and one label for each. A *form of
composition* is the way in which they make up the sample, for example by addition or concatenation.
Given a form, we train a generator that *recombines* samples into ones with new label combinations.
If the form fits the data, the generated samples match their labels. That cannot be checked on the
unseen combinations, for which there are no real samples, so it is checked on some seen ones:

1. Draw a pool of training samples, and hold out a sixth of them for validation.
2. Train an ordinary classifier, the *validation classifier*, on the rest of the pool.
3. Withhold a fifth of the seen combinations, and train the form's generator without them.
4. Recombine validation samples with it, and keep the results that have a withheld combination.
5. Compare the classifier's accuracy on those results with its accuracy on real samples of the same
   combinations. The ratio is the form's *fidelity*, which is about 1 if the form fits.

Steps 3 to 5 are repeated for each candidate form. If no form fits, training uses real samples only.
Scoring generated samples with a classifier of real ones is the GAN-test of Shmelkov, Schmid and
Alahari 2018, *How Good Is My GAN?*
"""

import functools
import math
from collections.abc import Callable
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

# These three thresholds were chosen on validation data.
MIN_FIDELITY = 0.65  # A form is used only if it reaches this fidelity.
_ENOUGH_FIDELITY = 0.85  # Once a form reaches this fidelity, no other form is tried.
_MIN_JITTER_FIDELITY = 0.8  # Jitter is used only if shifted images keep this fidelity.

_TRIAL_SHARE = 1 / 4  # Each trial trains for this share of the experiment's steps.
# The trials draw at most this many training samples, with at most this many values in total.
_POOL_SAMPLES, _POOL_VALUES = 12_000, 2**26
_MIN_SCORED = 20  # An accuracy needs at least this many samples.
_CLASSIFIER_BATCH = 20

# `_real_share` explains these four constants.
_MIN_REAL_SHARE, _SEEN_SHARE = 0.1, 0.55
_TRUSTED_FIDELITY, _MAX_SHARE_FOR_DOUBT = 0.95, 0.6


def _candidates(shape: tuple[int, ...], components: int) -> list[str]:
    """Lists the forms that samples of this shape may have, with the most likely form first."""
    has_colours = len(shape) > 1 and shape[-1] > 1
    if not is_image(shape):
        forms = ["concatenative", "additive"]
        return [*forms, "multiplicative"] if has_colours else forms
    forms = [FACTORS, "additive"]
    if components <= MAX_LAYERS:
        forms.append("occlusive")
    if not has_colours:
        # Sequences of vectors in a file are read as grey images, so they end up here.
        return [*forms, "concatenative"]
    return ["multiplicative", *forms] if components == 2 else [*forms, "multiplicative"]


def fidelity(
    real: Bool[ArrayLike, "samples components"],
    recombined: Bool[ArrayLike, "others components"],
) -> Float[Array, ""]:
    """Returns a classifier's accuracy on recombined samples, relative to that on real samples.

    ```
    fidelity = prod_k  accuracy_k(recombined) / accuracy_k(real)
    ```

    The product runs over the components. It is about 1 if the classifier recognizes the labels of
    recombined samples as well as those of real samples.

    Args:
        real: Whether the classifier is right on each label of some held-out real samples.
        recombined: Whether it is right on each label of some recombined samples. Their combinations
            must be ones that the classifier was trained on.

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
def _predict(classifier: TransferExperiment, params: PyTree, x: Samples) -> Array:
    with jax.default_matmul_precision(classifier.matmul_precision):
        return classifier.model.labels(params, classifier.model.extract(params, x))


def _is_right(classifier: TransferExperiment, params: PyTree, batch: Batch) -> np.ndarray:
    """Returns whether each label of each sample is predicted correctly."""
    x, labels = map(np.asarray, batch)
    # The last piece is filled up with repeats, so that all pieces share one compiled program.
    count = math.ceil(len(x) / _CLASSIFIER_BATCH)
    pieces = np.resize(x, (count, _CLASSIFIER_BATCH, *x.shape[1:]))
    predictions = np.concatenate([_predict(classifier, params, piece) for piece in pieces])
    return predictions[: len(x)] == labels


def _real_share(known: np.ndarray, fidelity: float) -> float:
    """Returns the share of each training batch that should not be recombined.

    It is at least 0.1, and large enough that seen combinations make up 55% of a batch, counting
    those that recombination produces. A doubtful form gets more real samples: up to 0.6 as its
    fidelity falls from 0.95 to 0.65. The result is rounded to one decimal.
    """
    unseen_share = max(1e-6, 1 - familiar_share(known))
    for_seen = 1 - (1 - _SEEN_SHARE) / unseen_share
    for_doubt = min(2 * (_TRUSTED_FIDELITY - fidelity), _MAX_SHARE_FOR_DOUBT)
    return round(max(_MIN_REAL_SHARE, for_seen, for_doubt), 1)


def _validation_split(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the validation samples and of the training samples.

    The first sixth is for validation, but a sample is dropped from it if some pair of its labels
    never occurs in the training part. Too few remain if the data has only about one sample of each
    combination. All samples then serve for both purposes.
    """
    rows = np.arange(len(labels))
    validation, train = np.split(rows, [len(labels) // 6])
    validation = validation[are_familiar(labels[validation], labels[train])]
    return (validation, train) if len(validation) >= _MIN_SCORED else (rows, rows)


class _Trials:
    """Short trainings on a pool of training samples, which measure the fidelity of each form.

    Attributes:
        key: The random key of all trials.
        validation: The held-out samples and their labels.
        train_labels: The labels of the other samples.
        is_tested: A function that marks the label combinations on which fidelity is measured. These
            are the withheld combinations, or all combinations if none can be withheld.
        classifier: The experiment that trains the validation classifier, on all seen combinations.
        form_experiment: The experiment that trains a form, without the withheld combinations.
        sources: The validation samples that a form recombines. None has a withheld combination.
    """

    def __init__(self, key: PRNGKeyArray, experiment: TransferExperiment, pool: Any) -> None:
        x, labels = pool
        validation, train = _validation_split(labels)
        self.key = key
        self.validation = x[validation], labels[validation]
        self.train_labels = labels[train]

        is_withheld = withhold(self.train_labels)
        is_allowed = ~is_withheld(labels)
        # Withholding needs some validation samples to recombine, and others to compare with.
        can_withhold = is_allowed[validation].any() and not is_allowed[validation].all()
        self.is_tested = is_withheld if can_withhold else lambda y: np.ones(len(y), bool)
        is_allowed |= not can_withhold

        def short_experiment(rows: np.ndarray) -> TransferExperiment:
            data = jax.device_put(ReadyMade(x[rows], labels[rows]))
            return experiment.replace(
                train_data=data,
                steps=math.ceil(_TRIAL_SHARE * experiment.steps),
                # A trial never calls `score`, so these three are placeholders.
                seen_data=data,
                unseen_data=data,
                seen_combinations=self.train_labels[:1],
            )

        self.classifier = short_experiment(train)
        self.form_experiment = short_experiment(train[is_allowed[train]])
        allowed = validation[is_allowed[validation]]
        rows = np.random.RandomState(0).choice(allowed, _pool_size(x.shape[1:]) // 2)
        self.sources = x[rows], labels[rows]

    def _train(self, classifier: TransferExperiment) -> Callable[[Batch], np.ndarray]:
        """Trains a classifier, and returns a function that marks its right answers on a batch."""
        params = classifier.train(stream(self.key, "judge"))[0].params
        return functools.partial(_is_right, classifier, params)

    @functools.cached_property
    def _mark(self) -> Callable[[Batch], np.ndarray]:
        """The result of `_train` for the validation classifier, which is trained on first use."""
        return self._train(self.classifier)

    @functools.cached_property
    def _right_on_real(self) -> np.ndarray | None:
        """Whether the validation classifier is right on each label of each validation sample.

        This is None if the classifier hardly beats guessing the commonest class, because any form
        would then pass. It is also None if the classifier never gets some component right.
        """
        right = self._mark(self.validation)
        commonest = [np.bincount(column).max() for column in self.validation[1].T]
        guessing = np.array(commonest) / len(right)
        has_learned = (right.mean(axis=0) - guessing).sum() > 0.1 * (1 - guessing).sum()
        return right if has_learned and right.any(axis=0).all() else None

    def fidelity(self, form: str, settings: dict[str, Any]) -> float | None:
        """Trains a form and returns its fidelity, or None if the classifier cannot measure it."""
        if form != FACTORS and self._right_on_real is None:
            return None
        experiment: Any = with_form(self.form_experiment, form, **settings)
        x, labels = jax.device_get(experiment.trial(stream(self.key, form), self.sources))
        is_changed = (labels != self.sources[1]).any(axis=1)
        is_scored = is_changed & self.is_tested(labels) & are_familiar(labels, self.train_labels)
        if is_scored.sum() < _MIN_SCORED:
            return 0.0
        generated = x[is_scored], labels[is_scored]
        if experiment.model == self.classifier.model:
            right = self._mark(generated)
        else:
            # The form `factors`, which moves, scales and recolours an object, uses another feature
            # extractor, so it is scored by a classifier with that extractor. If its fidelity is
            # high enough even when the accuracy on real samples is taken to be 1, the slower
            # validation classifier need not be trained at all.
            right = self._train(self.classifier.replace(model=experiment.model))(generated)
            lower_bound = fidelity(np.ones_like(right), right)
            if lower_bound >= _ENOUGH_FIDELITY:
                return float(lower_bound)
        if self._right_on_real is None:
            return None
        real = self._right_on_real[self.is_tested(self.validation[1])]
        if not real.any(axis=0).all():  # The ratio would divide by zero.
            real = self._right_on_real
        return float(fidelity(real, right))

    def allows_jitter(self) -> bool:
        """Returns whether images are still recognized after they are shifted by up to a pixel."""
        x, labels = self.validation
        if not is_image(x.shape[1:]) or self._right_on_real is None:
            return False
        shift = jax.jit(jittered, static_argnums=2)
        shifted = shift(stream(self.key, "jitter"), x.reshape(len(x), -1, x.shape[3]), x.shape[2])
        right = self._mark((shifted.reshape(x.shape), labels))
        return bool(fidelity(self._right_on_real, right) >= _MIN_JITTER_FIDELITY)


def choose_form(
    key: PRNGKeyArray, experiment: TransferExperiment, form: str = "auto", **settings: Any
) -> dict[str, Any]:
    """Tries forms of composition on the training data, and picks the one of highest `fidelity`.

    The experiment's classifier is trained on real samples, and each form is trained with a fifth of
    the seen combinations withheld. Each training takes a quarter of the experiment's steps. A form
    then has to generate samples of the withheld combinations, which the classifier scores.

    The trials stop at the first form with a fidelity of 0.85. If no form reaches 0.65, the result
    is `plain`, which means training without recombination. This function decides which program to
    run, so it cannot be jitted.

    Args:
        key: The random key of all trials.
        experiment: An experiment that trains only a classifier, with no decoder to reconstruct
            samples, as in the variant `standard`. Of its data, only the training set is read.
        form: `auto` tries the forms that suit the samples' shape. Any other form is the only one
            tried, and is chosen whatever its fidelity.
        **settings: The settings of the separator, which is the network that splits a sample into
            its components. They are passed to `with_form`.

    Returns:
        A dict with the `chosen` form, the `fidelity` of each form that could be scored, and the
        values of `real_share` and `jitter` that suit the data.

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
    pool = jax.device_get(draw(stream(key, "pool"), experiment.train_data, _pool_size(shape)))
    trials, fidelities = _Trials(key, experiment, pool), {}
    for name in _candidates(shape, len(classes)) if form == "auto" else [form]:
        if (value := trials.fidelity(name, settings)) is not None:
            fidelities[name] = round(value, 3)
            if value >= _ENOUGH_FIDELITY:
                break
    if form == "auto":
        passed = [name for name, value in fidelities.items() if value >= MIN_FIDELITY]
        form = max(passed, key=fidelities.__getitem__, default=PLAIN)
    can_jitter = form in fidelities and form in FORMS and FORMS[form].has_layers
    return {
        "chosen": form,
        "fidelity": fidelities,
        "real_share": 1.0 if form == PLAIN else _real_share(pool[1], fidelities.get(form, 1)),
        "jitter": can_jitter and trials.allows_jitter(),
    }
