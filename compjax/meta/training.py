"""Meta-training, a few episodes in each step, and its evaluation."""

import functools
from collections.abc import Callable
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from compjax.datasets.text.corpus import Corpus, Examples
from compjax.datasets.text.pairs import Words
from compjax.experiment import (
    Experiment,
    Optimizer,
    Scalar,
    Scores,
    Share,
    State,
    compiled,
    static,
    trainable,
)
from compjax.keys import stream
from compjax.meta import evaluation, selection
from compjax.meta.learners.base import Learner, as_learner, with_attributes
from compjax.meta.logical_forms import equivalent_forms
from compjax.meta.long_lines import with_less_padding
from compjax.meta.tasks.episodes import (
    Episode,
    Pool,
    make_pool,
    safe_sizes,
    sample_episode,
    sample_support,
)
from compjax.meta.tasks.families import Family
from compjax.meta.tasks.kinds import Support
from compjax.meta.tasks.replayed_exposure import Catalogues, make_catalogues, replay
from compjax.ops.batching import map_over, sum_in_turn
from compjax.ops.host import call_on_host

_SHARED_SUPPORT_GROUP = 128  # test lines decoded together, where all have one support

# On an accelerator: the padded tokens of queries and supports in one decoding loop, which for SCAN
# at the paper's size take about 2 GB a seed; and the episodes that are drawn again together.
_PARALLEL_TOKENS, _PARALLEL_EPISODES = 250_000, 500


class MetaExperiment(Experiment, kw_only=True):
    """Meta-training on a family of tasks (Lake 2019; Mitchell, Finn and Manning, *Challenges of
    Acquiring Compositional Inductive Biases via Meta-Learning*).

    ```
    task ~ family;  support, queries ~ training lines
    params <- optimizer(grad loss(params; task(support), task(queries)))
    ```

    `train_accuracy` is exact match on fresh episodes, and `test_accuracy` on the test lines under
    no renaming. `compjax.build` makes one from a config, and `create` from arrays.

    Attributes:
        pool: The training lines.
        own_pool: Those lines without any generated ones. If given, `train_accuracy` uses these.
        family: The tasks.
        test: The test lines, which only `score` reads.
        in_distribution: More such lines, for `in_distribution_accuracy`.
        dev: Development lines. Their `dev_accuracy` is a curve too, which is NaN between checks.
        token_kinds: Where they are given, `equivalent_forms` takes the place of exact match.
        judge: A function on NumPy arrays, from predicted tokens and targets to whether each row is
            right. If given, it takes the place of exact match, and runs on the host.
        reads_support: If the learner does not, lines of like length are decoded together.
        catalogues: The test's distinct commands, targets and pairs.
        command_vocabulary: The word with the id `i` is entry `i - 1`.
        target_vocabulary: The same for targets.
        learner: What is trained.
        learner_attributes: Those of a `FlaxLearner`'s module that are leaves, as `role_penalty` is.
        decay_step: From this step on, the learning rate is multiplied by `decay`.
        last_step_tasks: Fewer than `tasks_per_step`, where that does not divide the episodes.
        parallel: Whether to draw and decode many things at once, as suits an accelerator. It
            changes no draw.
        usual_widths: Where a few training lines are far longer than the rest, the widths of
            commands and targets to which an episode without them is cut, to save time.
        limit: The most tokens to decode in scoring: one more than any target has.
        test_sizes: Of a test support and its queries, where they are not those of training.
        dev_sizes: The same for the development lines, whose supports are of training's kind.
        train_samples: The queries behind `train_accuracy`.
        test_samples: The most test lines to score; None for all. The other attributes are the
            settings of the same names.

    Examples:
        >>> import jax
        >>> from compjax import datasets, meta
        >>> corpus = datasets.scan("addprim_jump")
        >>> family = meta.make_family(corpus, [["jump", "look", "run", "walk"]], [])
        >>> model = meta.MetaSeq2Seq(*corpus.sizes, width=8, layers=1)
        >>> experiment = meta.MetaExperiment.create(corpus, family, model, steps=100)
        >>> state, curves = jax.eval_shape(experiment.train, jax.random.key(0))
        >>> curves["loss"].shape
        (100,)
    """

    pool: Pool
    own_pool: Pool | None = None
    family: Family
    test: Examples
    in_distribution: Examples | None = None
    dev: Examples | None = None
    token_kinds: Int[ArrayLike, " ids"] | None = None
    judge: Callable[[Any, Any], Any] | None = static(default=None)
    catalogues: Catalogues
    command_vocabulary: Words = static()
    target_vocabulary: Words = static()

    learner: Learner = static()
    learner_attributes: dict[str, Any] = struct.field(default_factory=dict)
    train_support: Support = static(default="uniform")
    support_size: int = static(default=20)
    query_size: int = static(default=20)
    tasks_per_step: int = static(default=1)
    last_step_tasks: int | None = static(default=None)
    parallel: bool = static(default=False)
    usual_widths: tuple[int, int] | None = static(default=None)

    optimizer: Optimizer = static(default=optax.adam)
    learning_rate: Scalar = 1e-3
    decay: Scalar = 0.1
    decay_step: Int[Array, ""] | int
    clip_norm: Scalar = 50.0
    dev_checks: int = static(default=10)
    keep_best: bool = static(default=False)

    reads_support: bool = static(default=True)
    test_support: Support = static(default="primitives")
    test_sizes: tuple[int, int] | None = static(default=None)
    dev_sizes: tuple[int, int] | None = static(default=None)
    mismatched_support: bool = static(default=False)
    limit: int = static()
    train_samples: int = static(default=2_000)
    test_samples: int | None = static(default=None)

    @classmethod
    def create(
        cls, corpus: Corpus, family: Family, learner: Learner | nn.Module, steps: int, **fields: Any
    ) -> Self:
        """With the paper's settings, but for `fields`, which may be any of the attributes."""
        halves = corpus.train, corpus.test, fields.get("in_distribution") or corpus.test
        longest = max(half.targets.tokens.shape[1] for half in halves)
        fields = {"decay_step": steps // 2, "limit": longest + 1, **fields}
        if "pool" not in fields:
            fields["pool"] = make_pool(corpus.train, corpus.sizes[0])
        if (dev := fields.get("dev")) is not None and fields.get("train_support") == "safe":
            sizes = (
                fields.get(name, getattr(cls, name)) for name in ("support_size", "query_size")
            )
            fields["dev_sizes"] = safe_sizes(
                fields["pool"], dev.commands.tokens.shape[1] - 1, *sizes
            )
        return cls(
            fingerprint=type(learner).__qualname__,  # two named tuples can be equal
            family=family,
            test=corpus.test,
            catalogues=make_catalogues(corpus.test),
            command_vocabulary=corpus.command_vocabulary,
            target_vocabulary=corpus.target_vocabulary,
            learner=as_learner(learner),
            steps=steps,
            **fields,
        )

    @property
    def episodes(self) -> int:
        """How many a whole training has."""
        skipped = self.tasks_per_step - (self.last_step_tasks or self.tasks_per_step)
        return self.steps * self.tasks_per_step - skipped

    def episode(self, key: PRNGKeyArray) -> Episode:
        """Draws one. A seed's episode `i` is that of `compjax.stream(key, "episodes", i)`."""
        sizes = self.support_size, self.query_size
        return sample_episode(
            key, self.pool, self.family, self.train_support, *sizes, parallel=self.parallel
        )

    @compiled
    def init(self, key: PRNGKeyArray) -> State:
        return self.start(key, self._learner.init(stream(key, "init"), self.episode(key)))

    def start(self, key: PRNGKeyArray, params: PyTree) -> State:
        state = State.start(key, params, self._optimizer_at(0))
        return state._replace(best=selection.start(state)) if self.keep_best else state

    @compiled
    def step(self, state: State) -> tuple[State, dict[str, Float[Array, ""]]]:
        state, loss = self._update(state)
        if self.dev is None:
            return state, {"loss": loss}
        measure = functools.partial(self.dev_accuracy, state.key)
        accuracy = selection.check(measure, state, self.steps, self.dev_checks)
        if self.keep_best:
            state = selection.keep_best(state, accuracy, self.steps)
        return state, {"loss": loss, "dev_accuracy": accuracy}

    def kept_step(self, state: State) -> Int[Array, ""]:
        return state.best.step if self.keep_best else state.step

    @property
    def draws(self) -> int:
        return self.episodes

    def _update(self, state: State) -> tuple[State, Float[Array, ""]]:
        numbers = state.step * self.tasks_per_step + jnp.arange(self.tasks_per_step)
        counted = (numbers < self.episodes) | (state.step >= self.steps)
        numbers += self.earlier_draws
        tasks = numbers, counted / counted.sum()

        def episodes_of(numbers: Array) -> Episode:
            return map_over(lambda n: self.episode(stream(state.key, "episodes", n)), numbers)

        def weighted_loss(
            weights: PyTree, numbers: Array, shares: Array, episodes: Episode
        ) -> tuple[Array, PyTree]:
            """With the batch statistics, weighted alike."""

            def one(number: Array, episode: Episode) -> tuple[Array, PyTree]:
                key = stream(state.key, "dropout", number)
                output = self._learner.loss(key, state.params_with(weights), episode)
                return output if isinstance(output, tuple) else (output, None)

            each = map_over(one, numbers, episodes)
            if self.tasks_per_step == 1:
                return jax.tree.map(lambda x: x[0], each)
            return jax.tree.map(lambda x: jnp.tensordot(shares, x, 1).astype(x.dtype), each)

        def measure(numbers: Array, shares: Array) -> Any:
            differentiated = jax.value_and_grad(weighted_loss, has_aux=True)
            of_episodes = functools.partial(
                differentiated, trainable(state.params), numbers, shares
            )
            return with_less_padding(of_episodes, episodes_of(numbers), self.usual_widths)

        def loss_fn(weights: PyTree) -> Array:
            return weighted_loss(weights, *tasks, episodes_of(numbers))[0]

        # A CPU takes the tasks in turn, which keeps one task's activations in its cache.
        add_up = measure if self.parallel else functools.partial(sum_in_turn, measure)
        (loss, batch_stats), grads = add_up(*tasks)
        optimizer = self._optimizer_at(state.step)
        return state.update(optimizer, loss_fn, loss, grads, batch_stats), loss

    @compiled
    def score(self, key: PRNGKeyArray, params: PyTree, batch: Int[Array, ""] | int = 0) -> Scores:
        on_own_lines = self.replace(pool=self.own_pool or self.pool)
        on_queries, on_supports, finite = evaluation.score_episodes(
            functools.partial(self._predict, params),
            self._match,
            lambda index: on_own_lines.episode(stream(key, "train queries", index)),
            self.train_samples,
            self.query_size,
            self._groups_at_once(self.pool.examples, self.support_size, 2 * self.query_size),
        )
        chosen, items = self._answer_test(key, params, self.test)
        found = {"test": items}
        if self.in_distribution is not None:
            found["in_distribution"] = self._answer_test(key, params, self.in_distribution)[1]
        if self.dev is not None:
            found["dev"] = self._answer_dev(key, params)
        counts = {"train_accuracy": on_queries}
        for name, each in found.items():
            counts[f"{name}_accuracy"] = each["right"].sum(), jnp.array(each["right"].size)
            finite &= each["finite"]
        analysis = {"support_accuracy": on_supports}
        if not self.earlier_draws:  # an earlier training's episodes cannot be drawn again
            analysis |= self._exposure(key, chosen, items["right"])
        answers = {"line": chosen, "prediction": items["prediction"], "right": items["right"]}
        items |= {name: answers[name][: len(items["input"])] for name in ("prediction", "line")}
        return Scores(counts, analysis, {}, finite, items, answers)

    @compiled
    def dev_accuracy(self, key: PRNGKeyArray, params: PyTree) -> Float[Array, ""]:
        """In percent, on the whole development set. No evaluation setting changes it."""
        items = self._answer_dev(key, params)
        return jnp.where(items["finite"], 100 * items["right"].mean(), jnp.nan)

    def _answer_dev(self, key: PRNGKeyArray, params: PyTree) -> dict[str, Any]:
        assert self.dev is not None
        limit = max(lines.targets.tokens.shape[1] for lines in (self.pool.examples, self.dev)) + 1
        as_in_training = self.replace(
            test_support=self.train_support,
            test_sizes=self.dev_sizes,
            mismatched_support=False,
            limit=limit,
        )
        return as_in_training._answer(stream(key, "development"), params, self.dev)

    def _answer_test(self, key: PRNGKeyArray, params: PyTree, lines: Examples) -> tuple[Array, Any]:
        chosen = jax.random.permutation(stream(key, "test order"), lines.size)[: self.test_samples]
        return chosen, self._answer(key, params, lines.take(chosen))

    def _answer(self, key: PRNGKeyArray, params: PyTree, lines: Examples) -> dict[str, Any]:
        support_size, group_size = self.test_sizes or (self.support_size, self.query_size)
        order = jnp.arange(lines.size)
        if self.test_support == "primitives" or not self.reads_support:
            # With one support for all, grouping cannot change a prediction. Groups of like length
            # end together, which saves most decoding steps.
            order = jnp.argsort(lines.targets.lengths)
            group_size = min(_SHARED_SUPPORT_GROUP, lines.size)
        items, finite = evaluation.score_lines(
            functools.partial(self._predict, params),
            functools.partial(self._test_support, key, support_size),
            lines,
            order,
            group_size,
            self._groups_at_once(lines, support_size, group_size),
        )
        both = items["prediction"], jnp.asarray(lines.targets.tokens)
        found = {"right": self._match(*both), "difference": evaluation.first_difference(*both)}
        return items | found | {"finite": finite}

    def _predict(self, params: PyTree, support: Examples, commands: Any) -> Any:
        return self._learner.predict(params, support, commands, self.limit)

    def _match(self, predicted: Array, targets: Array) -> Array:
        if self.judge:
            shape = jax.ShapeDtypeStruct(targets.shape[:1], bool)
            return call_on_host(self.judge, shape, predicted, targets)
        if self.token_kinds is None:
            return evaluation.exact_match(predicted, targets)
        return equivalent_forms(predicted, targets, self.token_kinds)

    @property
    def _learner(self) -> Learner:
        return with_attributes(self.learner, self.learner_attributes)

    def _groups_at_once(self, lines: Examples, support_size: int, group_size: int) -> int:
        if not self.parallel:
            return 1
        support = support_size * sum(side.tokens.shape[1] for side in self.pool.examples)
        return max(1, _PARALLEL_TOKENS // (support + group_size * lines.commands.tokens.shape[1]))

    def _optimizer_at(self, step: Array | int) -> optax.GradientTransformation:
        if not callable(self.optimizer):
            return self.optimizer
        rate = self.learning_rate * jnp.where(step < self.decay_step, 1, self.decay)
        return optax.chain(optax.clip_by_global_norm(self.clip_norm), self.optimizer(rate))

    def _test_support(
        self, key: PRNGKeyArray, size: int, group: Array, commands: Array
    ) -> Examples:
        key = stream(key, "test supports", group)
        support = sample_support(
            key, self.pool, commands, self.test_support, size, parallel=self.parallel
        )
        if not self.mismatched_support:
            return support
        moved = jax.tree.map(lambda x: jnp.roll(x, 1, axis=0), support.targets)
        return support._replace(targets=moved)

    def _exposure(self, key: PRNGKeyArray, lines: Array, right: Array) -> dict[str, Share]:
        """How much of the test this seed's training met, and the accuracy on that and the rest."""
        met = replay(
            lambda step: self.episode(stream(key, "episodes", step)),
            self.episodes,
            self.catalogues,
            _PARALLEL_EPISODES if self.parallel else 1,
        )
        shares = {}
        for name, catalogue in self.catalogues.items():
            shares[f"exposed_{name}"] = met[name].sum(), jnp.array(met[name].size)
            exposed = met[name][jnp.asarray(catalogue.of_line)[lines]]
            for kind, chosen in [("exposed", exposed), ("unexposed", ~exposed)]:
                shares[f"accuracy_on_{kind}_{name}"] = (right & chosen).sum(), chosen.sum()
        return shares
