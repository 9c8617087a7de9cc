"""What every method implements: an experiment, its training state and its scores."""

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
"""The entry of `params` that a forward pass updates, and that no optimizer sees."""

Scalar: TypeAlias = Float[Array, ""] | float
"""A rate or a loss weight, which may be traced."""

Optimizer: TypeAlias = optax.GradientTransformation | Callable[[Any], optax.GradientTransformation]
"""An optimizer as it stands, or a function from the learning rate to one, such as `optax.adam`."""

Share = tuple[Any, Any]
"""A count, and the total that it is out of. Both add up over the batches of an evaluation."""

F = TypeVar("F", bound=Callable[..., Any])
E = TypeVar("E", bound="Experiment")


def at_rate(optimizer: Optimizer, rate: Scalar) -> optax.GradientTransformation:
    return optimizer(rate) if callable(optimizer) else optimizer


def static(**options: Any) -> Any:
    """A field that is part of a pytree's structure, and not one of its leaves."""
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
    """One seed's training.

    Attributes:
        key: The seed's key. Every draw follows from it and `step`, so it never changes.
        step: The number of updates so far, of shape `()`.
        params: The parameters. Any batch statistics are their entry `batch_stats`.
        opt_state: The optimizer's state.
        best: Under `keep_best`, the `params`, `accuracy` and `step` of the best weights so far.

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

        `fixed` names any entries of `params` that hold statistics of the data. No optimizer sees
        those, so pass the same names to `update`.
        """
        opt_state = optimizer.init(trainable(params, fixed))
        return cls(key, jnp.zeros((), jnp.int32), params, opt_state)

    def params_with(self, weights: PyTree) -> PyTree:
        """Returns `params` with other trainable weights, and with all its statistics unchanged."""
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
        """One step of the optimizer.

        Args:
            optimizer: The one that the state was started with.
            loss_fn: From the trainable weights to the loss. Only a line search calls it.
            loss: Its value at this state.
            grads: Its gradient there.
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
    """One batch of one seed's evaluation. A share is a count, and the total that it is out of.

    Attributes:
        counts: The shares that `result.json` holds as `metrics`, by name.
        analysis: Shares that explain them, which may be out of nothing.
        search: Shares of shape `(steps + 1,)`, along a search.
        finite: False where a prediction rests on a NaN or an infinity.
        items: Single test items, for examples and pictures.
        answers: What was predicted for every test item, for `predictions.jsonl`.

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
    """One config with its data, as pure functions of a key. `build` makes one.

    It is a pytree. The data, the task family, rates and loss weights are its leaves; shapes and
    structure are static. So it can be an argument of a jitted function, `replace` takes traced
    rates, and experiments of one shape `stack` and `vmap`.

    A method subclasses it, and defines `init`, `step` and `score`.

    Attributes:
        steps: The length of the training.
        matmul_precision: That of every matmul in its functions.
        fingerprint: A hash of any parts of your own, so that an edited one is compiled anew.
        earlier_draws: Of the trainings that this one follows, whose batches it does not repeat.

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
        """The state before training. `jax.random.key(s)` is the seed `s` of `compjax.run`."""
        raise NotImplementedError

    def start(self, key: PRNGKeyArray, params: PyTree) -> State:
        """The state before a training that starts from these parameters."""
        return self.init(key)._replace(params=params)

    def step(self, state: State) -> tuple[State, dict[str, Float[Array, ""]]]:
        """One update on a fresh batch, and scalars for the learning curves, `loss` among them."""
        raise NotImplementedError

    def score(self, key: PRNGKeyArray, params: PyTree, batch: Int[Array, ""] | int) -> Scores:
        """The counts behind `evaluate`, and their analysis, for one of `evaluation_batches`."""
        raise NotImplementedError

    def kept_step(self, state: State) -> Int[Array, ""]:
        """The step whose weights a finished state holds."""
        return state.step

    @property
    def draws(self) -> int:
        """How many batches a whole training draws. They are numbered from `earlier_draws` on."""
        return self.steps

    @property
    def evaluation_batches(self) -> int:
        """How many calls of `score` make an evaluation. Each takes the same memory."""
        return 1

    @functools.partial(compiled, static_argnames=["steps"])
    def advance(self, state: State, steps: int) -> tuple[State, dict[str, Float[Array, " steps"]]]:
        """A `lax.scan` of `step` from any state. Each curve has the shape `(steps,)`."""
        return lax.scan(lambda state, _: self.step(state), state, length=steps)

    def train(self, key: PRNGKeyArray) -> tuple[State, dict[str, Float[Array, " steps"]]]:
        """One seed's whole training: its last state, and curves of the shape `(steps,)`."""
        return self.advance(self.init(key), self.steps)

    @compiled
    def evaluate(self, key: PRNGKeyArray, params: PyTree) -> dict[str, Float[Array, ""]]:
        """The `metrics` of `result.json`, in percent. They are NaN for a seed that has diverged.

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
    """Experiments of one shape as one, whose every leaf has a new first axis to `vmap` over.

    Args:
        experiments: They may differ in their leaves: data, task family, rates and loss weights.

    Raises:
        InputError: They differ in a shape or in their structure.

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
        raise InputError("Give one or more experiments, all of one kind, to stack.")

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
            f"These experiments do not stack: they differ in the shape or the structure of "
            f"{', '.join(differing)}."
        )
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *experiments)
