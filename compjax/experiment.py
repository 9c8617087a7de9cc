"""The interface that every method implements: an experiment, its training state and its scores."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compjax.errors import InputError

BATCH_STATS = "batch_stats"
"""The entry of `params` that holds batch statistics. The optimizer never sees it."""

Scalar: TypeAlias = Float[Array, ""] | float
"""A rate or a loss weight, which may be traced."""

Optimizer: TypeAlias = optax.GradientTransformation | Callable[[Any], optax.GradientTransformation]
"""An optimizer, or a function such as `optax.adam` that makes one from a learning rate."""

Share = tuple[Any, Any]
"""A fraction as `(count, total)`. Both numbers are summed over the batches of an evaluation."""

F = TypeVar("F", bound=Callable[..., Any])
E = TypeVar("E", bound="Experiment")


def with_learning_rate(optimizer: Optimizer, rate: Scalar) -> optax.GradientTransformation:
    """Returns an optimizer with this learning rate. A ready-made optimizer is left unchanged."""
    return optimizer(rate) if callable(optimizer) else optimizer


def static(**options: Any) -> Any:
    """Declares a field that is part of a pytree's structure, and not one of its leaves."""
    return struct.field(pytree_node=False, **options)


def compiled(method: F, static_argnames: Sequence[str] = ()) -> F:
    """Jits a method of an experiment, at that experiment's matmul precision."""

    @functools.wraps(method)
    def at_precision(self: Any, *arguments: Any, **named: Any) -> Any:
        with jax.default_matmul_precision(self.matmul_precision):
            return method(self, *arguments, **named)

    return cast(F, jax.jit(at_precision, static_argnames=static_argnames))


def has_batch_stats(params: PyTree) -> bool:
    return isinstance(params, Mapping) and BATCH_STATS in params


def trainable(params: PyTree, fixed: Collection[str] = ()) -> PyTree:
    """Returns the parameters without any batch statistics, and without the `fixed` entries."""
    if has_batch_stats(params) or fixed:
        return {name: x for name, x in params.items() if name not in (BATCH_STATS, *fixed)}
    return params


class State(NamedTuple):
    """The state of one seed's training.

    Attributes:
        key: The seed's key. It never changes, because every random draw is derived from this key
            and `step`.
        step: The number of updates so far, of shape `()`.
        params: The parameters. If there are batch statistics, they are in the entry `batch_stats`.
        opt_state: The optimizer's state.
        best: The `params`, `accuracy` and `step` of the best weights so far, if the setting
            `keep_best` is on. Otherwise it is None.

    Examples:
        >>> import compjax, jax, jax.numpy as jnp, optax
        >>> optimizer, loss_fn = optax.sgd(0.25), lambda x: (x - 1) ** 2
        >>> state = compjax.State.start(jax.random.key(0), jnp.zeros(()), optimizer)
        >>> state = state.update(optimizer, loss_fn, *jax.value_and_grad(loss_fn)(state.params))
        >>> int(state.step), float(state.params)
        (1, 0.5)
    """

    key: PRNGKeyArray
    step: Int[Array, ""]
    params: PyTree
    opt_state: optax.OptState
    best: PyTree = None

    @classmethod
    def start(
        cls,
        key: PRNGKeyArray,
        params: PyTree,
        optimizer: optax.GradientTransformation,
        fixed: Collection[str] = (),
    ) -> "State":
        """Returns the state before the first update.

        `fixed` names any entries of `params` that hold statistics of the data. The optimizer does
        not see these entries, so pass the same names to `update`.
        """
        opt_state = optimizer.init(trainable(params, fixed))
        return cls(key, jnp.zeros((), jnp.int32), params, opt_state)

    def params_with(self, weights: PyTree) -> PyTree:
        """Returns `params` with its trainable weights replaced, and its statistics unchanged."""
        has_statistics = isinstance(weights, Mapping) and weights.keys() < self.params.keys()
        return {**self.params, **weights} if has_statistics else weights

    def update(
        self,
        optimizer: optax.GradientTransformation,
        loss_fn: Callable[[PyTree], Array],
        loss: Float[Array, ""],
        grads: PyTree,
        batch_stats: PyTree = None,
        fixed: Collection[str] = (),
    ) -> "State":
        """Returns the state after one step of the optimizer.

        Args:
            optimizer: The optimizer that the state was started with.
            loss_fn: A function from the trainable weights to the loss. Only optimizers with a line
                search call it.
            loss: The loss at the current weights.
            grads: The gradient of the loss at the current weights.
            batch_stats: The new batch statistics, if there are any.
            fixed: The entries of `params` that are not trained, as for `start`.
        """
        weights = trainable(self.params, fixed)
        updates, opt_state = optax.with_extra_args_support(optimizer).update(
            grads, self.opt_state, weights, value=loss, grad=grads, value_fn=loss_fn
        )
        params = self.params_with(optax.apply_updates(weights, updates))
        if batch_stats:
            params = {**params, BATCH_STATS: batch_stats}
        return self._replace(step=self.step + 1, params=params, opt_state=opt_state)


class Scores(NamedTuple):
    """The outcome of evaluating one seed on one batch.

    Each fraction is a pair `(count, total)`, so that the fractions of all batches can be combined.

    Attributes:
        counts: The fractions that become the `metrics` of `result.json`, by name.
        analysis: Further fractions that help to explain the metrics. Their totals may be zero.
        search: Fractions of shape `(steps + 1,)`, measured at each step of a search over latents.
        finite: False if some prediction was computed from a NaN or an infinity.
        items: Details of individual test items, from which a result takes examples and pictures.
        answers: The prediction for every test item, for `predictions.jsonl`.

    Examples:
        >>> import compjax, jax.numpy as jnp
        >>> right = jnp.array([True, True, False])
        >>> scores = compjax.Scores({"test_accuracy": (right.sum(), right.size)})
    """

    counts: dict[str, Share]
    analysis: dict[str, Share] = {}  # noqa: RUF012
    search: dict[str, Share] = {}  # noqa: RUF012
    finite: Bool[Array, ""] | bool = True
    items: PyTree = None
    answers: PyTree = None


class Experiment(struct.PyTreeNode, kw_only=True):
    """A config and its data, with pure methods that train and evaluate. `build` makes one.

    An experiment is a pytree. Its leaves are the data, the task family, the learning rates and the
    loss weights, while shapes and structure are static. So you can pass it to a jitted function,
    give traced rates to `replace`, and `stack` experiments of the same shape to `vmap` over them.

    Each method subclasses it, and defines `init`, `step` and `score`.

    Attributes:
        steps: The number of updates in a whole training.
        matmul_precision: The precision of every matrix product in its methods.
        fingerprint: A hash of any parts that the user supplied, such as a network. It makes JAX
            compile again after such a part has been edited.
        earlier_draws: The number of batches drawn by the trainings that this experiment continues.
            Its batches are numbered from there, so that it does not repeat theirs.

    Examples:
        >>> import compjax, jax, jax.numpy as jnp
        >>> config = compjax.transfer_config(task="words", variant="standard", steps=10)
        >>> experiment = compjax.build(config)
        >>> def last_loss(rate):
        ...     state, curves = experiment.replace(learning_rate=rate).train(jax.random.key(0))
        ...     return curves["loss"][-1]
        >>> slow, fast = jax.vmap(last_loss)(jnp.array([1e-5, 1e-2]))
        >>> bool(fast < slow)
        True
    """

    steps: int = static()
    matmul_precision: str = static(default="highest")
    fingerprint: str | None = static(default=None)
    earlier_draws: int = static(default=0)

    def init(self, key: PRNGKeyArray) -> State:
        """Returns the state before training. Seed `s` of `compjax.run` uses `jax.random.key(s)`."""
        raise NotImplementedError

    def start(self, key: PRNGKeyArray, params: PyTree) -> State:
        """Returns the state before a training that starts from these parameters."""
        return self.init(key)._replace(params=params)

    def step(self, state: State) -> tuple[State, dict[str, Float[Array, ""]]]:
        """Makes one update on a fresh batch.

        It returns the new state, and scalars for the learning curves, which include `loss`.
        """
        raise NotImplementedError

    def score(self, key: PRNGKeyArray, params: PyTree, batch: Int[Array, ""] | int) -> Scores:
        """Scores one batch of an evaluation. `batch` counts from 0 up to `evaluation_batches`."""
        raise NotImplementedError

    def kept_step(self, state: State) -> Int[Array, ""]:
        """Returns the step whose weights a finished state holds."""
        return state.step

    @property
    def draws(self) -> int:
        """The number of batches in a whole training. They are numbered from `earlier_draws` on."""
        return self.steps

    @property
    def evaluation_batches(self) -> int:
        """The number of calls of `score` in one evaluation. Each call takes the same memory."""
        return 1

    @functools.partial(compiled, static_argnames=["steps"])
    def advance(self, state: State, steps: int) -> tuple[State, dict[str, Float[Array, " steps"]]]:
        """Makes `steps` updates in one `lax.scan`, and returns the new state and the curves.

        Each curve has the shape `(steps,)`.
        """
        return lax.scan(lambda state, _: self.step(state), state, length=steps)

    def train(self, key: PRNGKeyArray) -> tuple[State, dict[str, Float[Array, " steps"]]]:
        """Trains one seed, and returns its last state and its curves of shape `(steps,)`."""
        return self.advance(self.init(key), self.steps)

    @compiled
    def evaluate(self, key: PRNGKeyArray, params: PyTree) -> dict[str, Float[Array, ""]]:
        """Returns the `metrics` of `result.json` in percent, or NaNs if the seed has diverged.

        Args:
            key: The seed's key, the same as for `train`.
            params: The `params` of a state.
        """

        def count(batch: Array) -> tuple[dict[str, Share], Array | bool]:
            scores = self.score(key, params, batch)
            return scores.counts, scores.finite

        counts, finite = lax.map(count, jnp.arange(self.evaluation_batches))
        finite = jnp.all(finite)
        for weights in jax.tree.leaves(params):
            finite &= jnp.isfinite(weights).all()
        return {
            name: jnp.where(finite, 100 * (right.sum() / total.sum()), jnp.nan)
            for name, (right, total) in counts.items()
        }


def stack(experiments: Sequence[E]) -> E:
    """Combines experiments into one, in which every leaf has a new first axis to `vmap` over.

    Args:
        experiments: Experiments of the same shape. They may differ in the values of their leaves:
            the data, the task family, the rates and the loss weights.

    Raises:
        InputError: The experiments differ in a shape or in their structure.

    Examples:
        >>> import compjax, jax
        >>> configs = [compjax.meta_config(row=row) for row in "AB"]
        >>> rows = compjax.stack([compjax.build(config) for config in configs])
        >>> train = jax.vmap(lambda experiment: experiment.train(jax.random.key(0)))
        >>> state, curves = jax.eval_shape(train, rows)
        >>> curves["loss"].shape
        (2, 7000)
    """
    if len({type(experiment) for experiment in experiments}) != 1:
        raise InputError("`stack` needs one or more experiments, all of the same class.")

    def signature(experiment: Experiment, field: dataclasses.Field[Any]) -> Any:
        value = getattr(experiment, field.name)
        if not field.metadata.get("pytree_node", True):
            return value
        return jax.tree.structure(value), list(map(jnp.shape, jax.tree.leaves(value)))

    first, *others = experiments
    differing = [
        field.name
        for field in dataclasses.fields(first)
        if any(signature(other, field) != signature(first, field) for other in others)
    ]
    if differing:
        raise InputError(
            "These experiments do not stack: they differ in the shape or the structure of "
            f"{', '.join(differing)}."
        )
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *experiments)
