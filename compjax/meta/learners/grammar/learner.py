"""Our grammar learner: induced rules with learned weights, and a network for what they miss."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compjax.datasets.text import pairs
from compjax.datasets.text.corpus import Examples, Sequences
from compjax.datasets.text.pairs import END, Words
from compjax.errors import InputError
from compjax.meta.learners.base import FlaxLearner, Prediction
from compjax.meta.learners.grammar.candidates import Candidate, Proposer
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.rules import Node
from compjax.meta.learners.grammar.weights import Trees, Weights, distributions, inside
from compjax.meta.tasks.episodes import Episode
from compjax.ops.host import call_on_host

_DERIVATIONS = 40  # in one episode's loss
_UNKNOWN = " "  # stands for any word that training never had; no word holds a space


class Derived(NamedTuple):
    """A `Prediction`, with each answer's rules from the root down, padded with -1."""

    tokens: Int[Array, "queries limit"]
    finite: Bool[Array, ""]
    attention: None
    derivation: Int[Array, "queries nodes"]


@dataclasses.dataclass(frozen=True)
class GrammarLearner:
    """A `Learner` that answers with the best derivation of a command. It reads no support.

    ```
    loss = -log inside(derivations of training pairs) + the network's loss
    exact grammar:  y = the best derivation's target, or else the network's answer
    loose grammar:  y = argmax over both's answers of  log p_network + grammar's score + omissions
    ```

    Its loss is pure JAX. `predict` parses on the host, through `jax.pure_callback`, and works under
    `jit` and `vmap`.

    Attributes:
        grammar: From `induce_grammar`.
        command_vocabulary: The word with the id `i` is entry `i - 1`.
        target_vocabulary: The same for targets.
        network: A learner with `logits`. Without one, a command with no derivation gets no tokens.
        subcategories: Latent ones, in each of the grammar's categories.
        candidates: The most answers of a loose grammar that the network chooses among.
        trees: The training derivations, if they are passed as traced arrays. By default they are
            `grammar.trees`, which become constants of a compiled program.

    Examples:
        >>> import compjax, jax
        >>> from compjax import datasets, meta
        >>> train = [("dax", "RED"), ("wif", "BLUE"), ("dax twice", "RED RED")]
        >>> corpus = datasets.make_corpus(train, [("wif twice", "BLUE BLUE")])
        >>> learner = meta.GrammarLearner(meta.induce_grammar(train), *corpus.all_words)
        >>> params = learner.init(jax.random.key(0), compjax.Episode(corpus.train, corpus.train))
        >>> learner.derive(params, "dax twice".split()).pair()
        (('dax', 'twice'), ('RED', 'RED'))
    """

    grammar: Grammar
    command_vocabulary: Words
    target_vocabulary: Words
    network: FlaxLearner | None = None
    subcategories: int = 12
    candidates: int = 8
    trees: Trees | None = dataclasses.field(default=None, compare=False, repr=False)

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        """`grammar` has the weights, and `network` its parameters, if there is one."""
        for_grammar, for_network = jax.random.split(key)
        params = {"grammar": self.grammar.init(for_grammar, self.subcategories)._asdict()}
        return params | (
            {"network": self.network.init(for_network, episode)} if self.network else {}
        )

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Float[Array, ""]:
        """Per node of some derivations, which the key draws; and the network's, on the episode."""
        for_grammar, for_network = jax.random.split(key)
        every = self.trees or self.grammar.trees
        rows = jax.random.randint(for_grammar, (_DERIVATIONS,), 0, np.shape(every.rules)[0])
        trees = jax.tree.map(lambda x: jnp.asarray(x)[rows], every)
        log_p = inside(Weights(**params["grammar"]), self.grammar.table, trees)
        loss = -log_p.sum() / (trees.rules >= 0).sum()
        if self.network:
            loss += self.network.loss(for_network, params["network"], episode)
        return loss

    def logits(self, params: PyTree, episode: Episode) -> Float[Array, "queries time tokens"]:
        """The network's."""
        if not self.network:
            raise InputError("This grammar needed no network, so it has no logits.")
        return self.network.logits(params["network"], episode)

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> Derived:
        """With the rules of each answer's derivation, unless the answer is the network's own."""
        own = Prediction(jnp.full((len(commands.tokens), limit), END))
        if self.network:
            own = self.network.predict(params["network"], support, commands, limit)
        shapes = jax.eval_shape(
            lambda: jax.tree.map(jnp.asarray, self._no_candidates(commands.tokens, own.tokens))
        )
        targets, scores, derivations = call_on_host(
            self._propose, shapes, self._distributions(params), commands.tokens, own.tokens
        )
        if self._chooses:
            log_p = functools.partial(self._log_probability, params, support, commands)
            scores += lax.map(log_p, targets)
        chosen = scores.argmax(axis=0), jnp.arange(len(commands.tokens))
        finite = (
            own.finite
            & jnp.array([jnp.isfinite(x).all() for x in params["grammar"].values()]).all()
        )
        return Derived(targets[chosen], finite, None, derivations[chosen])

    def with_attributes(self, attributes: Mapping[str, Any]) -> Self:
        """Returns a copy in which these attributes are replaced. They may be traced."""
        return dataclasses.replace(self, **attributes)

    def derive(
        self, params: PyTree, words: Sequence[str], target: Words | None = None
    ) -> Node | None:
        """The best derivation of a command, or of it with that target. This is not for `jit`."""
        proposer = _proposer(self.grammar, *self._as_bytes(self._distributions(params)))
        found = proposer.derived(tuple(words), self.candidates if self._chooses else 1)
        return next((x.derivation for x in found if target in (None, x.target)), None)

    @property
    def _chooses(self) -> bool:
        return self.grammar.is_loose and self.network is not None

    def _distributions(self, params: PyTree) -> Weights:
        return distributions(Weights(**params["grammar"]), self.grammar.table)

    def _as_bytes(self, weights: Weights) -> tuple[int, bytes, bytes]:
        rules, slots = (np.asarray(x, np.float32).tobytes() for x in weights)
        return self.subcategories, rules, slots

    def _no_candidates(self, commands: Any, own: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their targets, scores and derivations. A word makes at most two nodes."""
        shape = 1 + self.candidates if self._chooses else 1, len(commands)
        return (
            np.full((*shape, own.shape[1]), END, np.int32),
            np.full(shape, -np.inf, np.float32),
            np.full((*shape, 2 * commands.shape[1]), -1, np.int32),
        )

    def _propose(self, weights: Weights, commands: Any, own: Any) -> tuple[np.ndarray, ...]:
        """On the host."""
        proposer = _proposer(self.grammar, *self._as_bytes(weights))
        ids = {token: number for number, token in enumerate(self.target_vocabulary, start=1)}
        targets, scores, derivations = self._no_candidates(commands, own)
        known = len(self.command_vocabulary)
        commands = np.minimum(commands, known + 1)
        asked = pairs.to_sequences(commands, (*self.command_vocabulary, _UNKNOWN))
        answered = pairs.to_sequences(own, self.target_vocabulary)
        for line, (command, answer) in enumerate(zip(asked, answered, strict=True)):
            if self._chooses:
                offered = proposer.beside(answer, command, self.candidates)
            else:
                offered = proposer.derived(command, 1) or [Candidate(answer, 0)]
            for place, (target, score, root) in enumerate(offered):
                tokens = [ids[token] for token in target[: targets.shape[2]]]
                rules = [self.grammar.numbers[node.rule] for node in root.walk()] if root else []
                targets[place, line, : len(tokens)] = tokens
                derivations[place, line, : len(rules)] = rules
                scores[place, line] = score
        return targets, scores, derivations

    def _log_probability(
        self,
        params: PyTree,
        support: Examples,
        commands: Sequences,
        tokens: Int[Array, "batch time"],
    ) -> Float[Array, " batch"]:
        lengths = jnp.minimum((tokens != END).sum(axis=1) + 1, tokens.shape[1])
        targets = Sequences(tokens, lengths)
        logits = self.logits(params, Episode(support, Examples(commands, targets)))
        surprise = optax.softmax_cross_entropy_with_integer_labels(logits, tokens)
        return -surprise.sum(axis=1, where=targets.valid)


@functools.lru_cache(8)
def _proposer(grammar: Grammar, subcategories: int, rules: bytes, slots: bytes) -> Proposer:
    """Scoring asks many times with the same weights, so those are keys here."""
    each = np.frombuffer(rules, np.float32), np.frombuffer(slots, np.float32)
    shapes = (-1, subcategories), (-1, subcategories, subcategories)
    return Proposer(grammar, *map(np.reshape, each, shapes))
