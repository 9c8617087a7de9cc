"""The experiment of the meta method, which trains a learner on episodes and evaluates it."""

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
from compjax.meta.outputs import Writer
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
from compjax.ops.batching import even_size, map_over, sum_sequentially
from compjax.ops.host import call_on_host

# If the support cannot differ between test lines, this many lines are decoded together.
TEST_GROUP = 128
# An accelerator decodes up to this many padded tokens of queries and supports at once. For SCAN
# with the preset `paper`, they take about 2 GB for each seed.
_PARALLEL_TOKENS = 250_000
# An accelerator replays this many episodes at once, to find which test items training has shown.
_PARALLEL_EPISODES = 500


class MetaExperiment(Experiment, kw_only=True):
    """Meta-training on a family of tasks.

    It follows Lake (2019), and Mitchell, Finn and Manning, *Challenges of Acquiring Compositional
    Inductive Biases via Meta-Learning*. Each step draws a task, which renames some words, and
    trains the learner to answer renamed queries after reading a renamed support:

    ```
    task ~ family;  support, queries ~ training lines
    params <- optimizer(grad loss(params; task(support), task(queries)))
    ```

    `train_accuracy` is measured on fresh episodes, and `test_accuracy` on the test lines with no
    words renamed. `compjax.build` makes an experiment from a config, and `create` makes one from
    arrays. The attributes that are not listed here are described in `MetaConfig`, under the same
    names.

    Attributes:
        pool: The training lines (command-target pairs), including any made by data augmentation.
        own_pool: The training lines before data augmentation. If it is given, `train_accuracy` is
            measured on these lines.
        line_groups: Optional groups of the pool's lines, of shape `(groups, size)`. The queries
            are then drawn as whole groups, which a learner can pack with little padding.
        family: The tasks that training draws from.
        test: The test lines, which only `score` reads.
        in_distribution: Optional test lines from the training distribution, which give
            `in_distribution_accuracy`.
        dev: Optional development lines, which give `dev_accuracy`. Training also records it as a
            curve, which is measured at up to `dev_checks` steps and is NaN at the others.
        token_kinds: Whether each target token is a constant, a variable or a separator. If it is
            given, answers are compared as logical forms by `equivalent_forms`, not by exact match.
        judge: If it is given, answers are checked by this function, which runs on the host. It
            takes predicted tokens and targets as NumPy arrays, and returns whether each row is
            right.
        writer: If it is given, the learner's outputs are not yet targets, because it copies words
            or writes tree views. This function turns them into targets, on the host.
        reads_support: Whether the learner reads the support. If it does not, test lines of similar
            length are decoded together, which is faster.
        catalogues: The distinct test commands, targets and pairs, for measuring how many of them
            training has shown.
        command_vocabulary: The command words. The word with the id `i` is entry `i - 1`.
        target_vocabulary: The target tokens, numbered in the same way.
        learner: The model that is trained.
        learner_attributes: Hyperparameters, such as the weight of a penalty, that are passed to the
            learner's `with_attributes`. They are pytree leaves, so they may be traced.
        optimizer: A function from the learning rate to an optimizer, or a ready-made optimizer. A
            ready-made optimizer gets neither the decay of the rate nor gradient clipping.
        decay_step: The step from which the learning rate is multiplied by `decay`.
        last_step_tasks: The number of episodes in the last step, if that is fewer than
            `tasks_per_step`.
        parallel: Whether to draw and decode many episodes at once, which suits an accelerator. It
            changes no random draw.
        usual_widths: The command and target lengths that fit all but a few very long training
            lines. An episode whose lines all fit is padded only to these lengths, to save time.
        limit: The most tokens to decode when scoring, which is one more than any target has.
        test_sizes: The support size and query size at test time. None means the sizes of training.
        dev_sizes: The support size and query size for the development lines. None means the sizes
            of training. Their supports are drawn as in training, according to `train_support`.
        train_samples: The number of queries on which `train_accuracy` is measured.
        test_samples: The most test lines to score, or None for all of them.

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
    line_groups: Int[ArrayLike, "groups size"] | None = None
    family: Family
    test: Examples
    in_distribution: Examples | None = None
    dev: Examples | None = None
    token_kinds: Int[ArrayLike, " ids"] | None = None
    judge: Callable[[Any, Any], Any] | None = static(default=None)
    writer: Writer | None = static(default=None)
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
        """Returns an experiment with Mitchell et al.'s settings. `fields` may set any attribute."""
        sets = corpus.train, corpus.test, fields.get("in_distribution") or corpus.test
        longest = max(examples.targets.tokens.shape[1] for examples in sets)
        fields = {"decay_step": steps // 2, "limit": longest + 1, **fields}
        if "pool" not in fields:
            fields["pool"] = make_pool(corpus.train, corpus.sizes[0])
        if (dev := fields.get("dev")) is not None and fields.get("train_support") == "safe":
            sizes = (
                fields.get(name, getattr(cls, name)) for name in ("support_size", "query_size")
            )
            longest_command = dev.commands.tokens.shape[1] - 1
            fields["dev_sizes"] = safe_sizes(fields["pool"], longest_command, *sizes)
        return cls(
            # Two learners that are named tuples can compare equal even if their classes differ.
            # The class name stops `jit` from reusing one learner's compiled code for the other.
            fingerprint=type(learner).__qualname__,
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
        """The number of episodes in a whole training."""
        skipped = self.tasks_per_step - (self.last_step_tasks or self.tasks_per_step)
        return self.steps * self.tasks_per_step - skipped

    def episode(self, key: PRNGKeyArray) -> Episode:
        """Draws a training episode.

        A seed's episode number `i` is drawn with the key `compjax.stream(seed_key, "episodes", i)`.
        """
        sizes = self.support_size, self.query_size
        return sample_episode(
            key,
            self.pool,
            self.family,
            self.train_support,
            *sizes,
            parallel=self.parallel,
            line_groups=self.line_groups,
        )

    @compiled
    def init(self, key: PRNGKeyArray) -> State:
        return self.start(key, self._learner.init(stream(key, "init"), self.episode(key)))

    def start(self, key: PRNGKeyArray, params: PyTree) -> State:
        state = State.start(key, params, self._optimizer_at(0))
        return state._replace(best=selection.initial_best(state)) if self.keep_best else state

    @compiled
    def step(self, state: State) -> tuple[State, dict[str, Float[Array, ""]]]:
        state, loss = self._update(state)
        if self.dev is None:
            return state, {"loss": loss}
        measure = functools.partial(self.dev_accuracy, state.key)
        accuracy = selection.measure_if_due(measure, state, self.steps, self.dev_checks)
        if self.keep_best:
            state = selection.keep_best(state, accuracy, self.steps)
        return state, {"loss": loss, "dev_accuracy": accuracy}

    def kept_step(self, state: State) -> Int[Array, ""]:
        return state.best.step if self.keep_best else state.step

    @property
    def draws(self) -> int:
        return self.episodes

    def _update(self, state: State) -> tuple[State, Float[Array, ""]]:
        """Takes one optimizer step on the mean loss of this step's episodes."""
        numbers = state.step * self.tasks_per_step + jnp.arange(self.tasks_per_step)
        # The last step may have fewer episodes than the others, so the surplus gets no weight.
        # Steps after the end of training, which `advance` allows, use all of their episodes.
        is_counted = (numbers < self.episodes) | (state.step >= self.steps)
        numbers += self.earlier_draws
        shares = is_counted / is_counted.sum()

        def draw_episodes(numbers: Array) -> Episode:
            return map_over(lambda n: self.episode(stream(state.key, "episodes", n)), numbers)

        def weighted_loss(
            weights: PyTree, numbers: Array, shares: Array, episodes: Episode
        ) -> tuple[Array, PyTree]:
            """Returns the episodes' losses and batch statistics, each summed with these shares."""

            def episode_loss(number: Array, episode: Episode) -> tuple[Array, PyTree]:
                key = stream(state.key, "dropout", number)
                output = self._learner.loss(key, state.params_with(weights), episode)
                return output if isinstance(output, tuple) else (output, None)

            outputs = map_over(episode_loss, numbers, episodes)
            if self.tasks_per_step == 1:
                return jax.tree.map(lambda x: x[0], outputs)
            return jax.tree.map(lambda x: jnp.tensordot(shares, x, 1).astype(x.dtype), outputs)

        def loss_and_grads(numbers: Array, shares: Array) -> Any:
            differentiated = jax.value_and_grad(weighted_loss, has_aux=True)
            on_episodes = functools.partial(
                differentiated, trainable(state.params), numbers, shares
            )
            return with_less_padding(on_episodes, draw_episodes(numbers), self.usual_widths)

        def loss_fn(weights: PyTree) -> Array:
            return weighted_loss(weights, numbers, shares, draw_episodes(numbers))[0]

        if self.parallel:
            (loss, batch_stats), grads = loss_and_grads(numbers, shares)
        else:
            # A CPU takes the episodes in turn, which keeps one episode's activations in its cache.
            (loss, batch_stats), grads = sum_sequentially(loss_and_grads, numbers, shares)
        optimizer = self._optimizer_at(state.step)
        return state.update(optimizer, loss_fn, loss, grads, batch_stats), loss

    @compiled
    def score(self, key: PRNGKeyArray, params: PyTree, batch: Int[Array, ""] | int = 0) -> Scores:
        without_generated = self.replace(pool=self.own_pool or self.pool, line_groups=None)
        on_queries, on_supports, finite = evaluation.score_episodes(
            functools.partial(self._predict, params),
            lambda predicted, x: self._match(
                predicted, self._written(x.commands, x.targets.tokens)
            ),
            lambda index: without_generated.episode(stream(key, "train queries", index)),
            self.train_samples,
            self.query_size,
            self._groups_at_once(self.pool.examples, self.support_size, 2 * self.query_size),
        )
        chosen, items = self._answer_test(key, params, self.test)
        items_by_set = {"test": items}
        if self.in_distribution is not None:
            _, items_by_set["in_distribution"] = self._answer_test(
                key, params, self.in_distribution
            )
        if self.dev is not None:
            items_by_set["dev"] = self._answer_dev(key, params)
        counts = {"train_accuracy": on_queries}
        for name, answered in items_by_set.items():
            counts[f"{name}_accuracy"] = answered["right"].sum(), jnp.array(answered["right"].size)
            finite &= answered["finite"]
        analysis = {"support_accuracy": on_supports}
        # Exposure is unknown for a continued training, whose earlier episodes cannot be replayed.
        if not self.earlier_draws:
            analysis |= self._exposure(key, chosen, items["right"])
        answers = {"line": chosen, "prediction": items["prediction"], "right": items["right"]}
        if (answered_by := items.pop("answered_by")) is not None:
            answers["answered_by"] = answered_by
            analysis |= evaluation.by_answerer(answered_by, items["right"])
        shown = len(items["input"])
        items |= {name: answers[name][:shown] for name in ("prediction", "line")}
        return Scores(counts, analysis, {}, finite, items, answers)

    @compiled
    def dev_accuracy(self, key: PRNGKeyArray, params: PyTree) -> Float[Array, ""]:
        """Returns the accuracy on the whole development set, in percent.

        It does not depend on how test supports are drawn, or on `test_samples`.
        """
        items = self._answer_dev(key, params)
        return jnp.where(items["finite"], 100 * items["right"].mean(), jnp.nan)

    def _answer_dev(self, key: PRNGKeyArray, params: PyTree) -> dict[str, Any]:
        """Answers the development lines with supports like those of training."""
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
        """Answers a random sample of lines, and returns their indices and the answers."""
        chosen = jax.random.permutation(stream(key, "test order"), lines.size)[: self.test_samples]
        return chosen, self._answer(key, params, lines.take(chosen))

    def _answer(self, key: PRNGKeyArray, params: PyTree, lines: Examples) -> dict[str, Any]:
        """Decodes lines with test supports, and returns the predictions and which are right."""
        support_size, group_size = self.test_sizes or (self.support_size, self.query_size)
        order = jnp.arange(lines.size)
        if self.test_support == "primitives" or not self.reads_support:
            # Here the grouping cannot change a prediction. Lines of similar length finish decoding
            # together, so grouping them saves most of the decoding steps.
            order = jnp.argsort(lines.targets.lengths)
            group_size = even_size(lines.size, TEST_GROUP)
        items, finite = evaluation.score_lines(
            functools.partial(self._predict, params),
            functools.partial(self._test_support, key, support_size),
            lines,
            order,
            group_size,
            self._groups_at_once(lines, support_size, group_size),
        )
        predicted, targets = items["prediction"], jnp.asarray(lines.targets.tokens)
        return items | {
            "right": self._match(predicted, targets),
            "difference": evaluation.first_difference(predicted, targets),
            "finite": finite,
        }

    def _predict(self, params: PyTree, support: Examples, commands: Any) -> Any:
        if not self.writer:
            return self._learner.predict(params, support, commands, self.limit)
        limit = self.writer.output_limit(self.limit)
        prediction = self._learner.predict(params, support, commands, limit)
        return prediction._replace(tokens=self._written(commands, prediction.tokens))

    def _written(self, commands: Any, outputs: Array) -> Array:
        """Returns the targets that a learner's outputs stand for."""
        if not self.writer:
            return outputs
        write = functools.partial(self.writer, limit=self.limit)
        shape = jax.ShapeDtypeStruct((len(outputs), self.limit), jnp.int32)
        return call_on_host(write, shape, commands.tokens, outputs)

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
        """Returns how many groups of queries, each with its support, to decode in parallel."""
        if not self.parallel:
            return 1
        support_tokens = support_size * sum(side.tokens.shape[1] for side in self.pool.examples)
        query_tokens = group_size * lines.commands.tokens.shape[1]
        return max(1, _PARALLEL_TOKENS // (support_tokens + query_tokens))

    def _optimizer_at(self, step: Array | int) -> optax.GradientTransformation:
        """Returns the optimizer for one step, with gradient clipping and that step's rate."""
        if not callable(self.optimizer):
            return self.optimizer
        rates = self.learning_rate, self.learning_rate * self.decay
        schedule = optax.join_schedules(
            list(map(optax.constant_schedule, rates)), [self.decay_step]
        )
        # The schedule is read here, at the state's step, so the optimizer needs no step counter.
        rate = schedule(step)
        return optax.chain(_clipping(self.clip_norm), self.optimizer(rate))

    def _test_support(
        self, key: PRNGKeyArray, size: int, group: Array, commands: Array
    ) -> Examples:
        """Draws the support for one group of test commands."""
        key = stream(key, "test supports", group)
        support = sample_support(
            key, self.pool, commands, self.test_support, size, parallel=self.parallel
        )
        if not self.mismatched_support:
            return support
        shifted = jax.tree.map(lambda x: jnp.roll(x, 1, axis=0), support.targets)
        return support._replace(targets=shifted)

    def _exposure(self, key: PRNGKeyArray, lines: Array, right: Array) -> dict[str, Share]:
        """Measures how much of the test set appeared in this seed's training episodes.

        It also gives the accuracy on the test lines that appeared, and on those that did not.
        """
        seen = replay(
            lambda number: self.episode(stream(key, "episodes", number)),
            self.episodes,
            self.catalogues,
            _PARALLEL_EPISODES if self.parallel else 1,
        )
        shares = {}
        # Training on tree views shows no target as it is written, so only commands can be compared.
        has_views = self.writer and self.writer.stored_notation
        for name in ["commands"] if has_views else self.catalogues:
            catalogue = self.catalogues[name]
            shares[f"exposed_{name}"] = seen[name].sum(), jnp.array(seen[name].size)
            exposed = seen[name][jnp.asarray(catalogue.item_of_line)[lines]]
            for kind, chosen in [("exposed", exposed), ("unexposed", ~exposed)]:
                shares[f"accuracy_on_{kind}_{name}"] = (right & chosen).sum(), chosen.sum()
        return shares


def _clipping(largest_norm: Scalar) -> optax.GradientTransformation:
    """Does what `optax.clip_by_global_norm` does, with one division in all.

    Optax divides every element. XLA will not repeat a division in both of Adam's moments, and so it
    would write all the gradients to memory once more.
    """

    def clip(grads: PyTree, params: PyTree) -> PyTree:
        norm = optax.tree.norm(grads)
        factor = jnp.where(norm < largest_norm, 1, largest_norm / norm)
        return jax.tree.map(lambda x: x * factor.astype(x.dtype), grads)

    return optax.stateless(clip)
