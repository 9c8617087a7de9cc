"""The grammar learner, which trains an induced grammar's weights and answers by parsing.

The loss is pure JAX. Expectation maximization and parsing use NumPy, and run on the host through
callbacks. If the grammar is approximate, a sequence-to-sequence network is trained beside it.
"""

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

from compjax import host_progress
from compjax.datasets.text.corpus import Examples, Sequences
from compjax.datasets.text.pairs import END, Words
from compjax.errors import InputError
from compjax.meta.learners.base import ANSWERERS, Prediction, with_attributes
from compjax.meta.learners.grammar.candidates import Candidate, Check, Proposer
from compjax.meta.learners.grammar.diagnosis import Diagnosis, diagnose
from compjax.meta.learners.grammar.fitting import fit
from compjax.meta.learners.grammar.grammar import Grammar
from compjax.meta.learners.grammar.rules import Node
from compjax.meta.learners.grammar.weights import (
    Trees,
    Weights,
    distributions,
    from_distributions,
    inside,
)
from compjax.meta.outputs import copied_words, output_ids
from compjax.meta.tasks.episodes import Episode
from compjax.ops.host import call_on_host

_BATCH_SIZE = 40  # The loss of one episode samples this many training derivations.


class GrammarPrediction(NamedTuple):
    """A `Prediction` that also says where each answer came from.

    Attributes:
        derivation: The numbers of each answer's rules, in preorder, padded with -1. It has only
            padding if the answer has no derivation, or copies a word that no rule reads.
        answered_by: For each answer, an index into `ANSWERERS`.
    """

    tokens: Int[Array, "queries limit"]
    finite: Bool[Array, ""]
    attention: None
    derivation: Int[Array, "queries nodes"]
    answered_by: Int[Array, " queries"]


@dataclasses.dataclass(frozen=True)
class GrammarLearner:
    """A `Learner` that translates a command by parsing it with a grammar. It reads no support.

    Training maximizes the likelihood of the derivations of the training pairs, and also trains the
    network, if there is one. How the answer is chosen depends on the kind of grammar:

    - With an exact grammar, the answer is the target of the best derivation. If the command has no
      derivation, the network answers.
    - An approximate grammar proposes several answers, and the network adds its own. The winner has
      the highest sum of the network's log-probability, the grammar's log-probability, and a penalty
      for the words that the answer ignores.

    The loss is pure JAX. `init` and `predict` work on the host, through `jax.pure_callback`, and
    can be called under `jit` and `vmap`.

    Attributes:
        grammar: The grammar, as `induce_grammar` returns it.
        command_vocabulary: The words of commands. The word with the id `i` is at index `i - 1`.
        target_vocabulary: The tokens of targets, numbered in the same way.
        network: An optional learner that has the method `logits` or `log_probability`. Without it,
            a command with no derivation gets an empty answer.
        subcategories: The largest number of latent subcategories in each category of the grammar.
        candidates: The largest number of answers that an approximate grammar proposes.
        trees: The training derivations, if you want to pass them as traced arrays. The default is
            `grammar.trees`, which becomes a constant of the compiled program.
        copy: Whether the answer may copy a word that no rule reads. With `size` for the length of
            `target_vocabulary` plus one, the id `size + p` then stands for the command's word at
            position `p`. A network must then have a pointer.
        is_well_formed: A function of a command and an answer, such as that method of a `Notation`.
            If it rejects an exact grammar's best answer, the parser looks for one that it accepts.
        network_weight: The factor on the network's log-probability, when it chooses among answers.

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
    network: Any = None
    subcategories: int = 20
    candidates: int = 8
    trees: Trees | None = dataclasses.field(default=None, compare=False, repr=False)
    copy: bool = False
    is_well_formed: Check | None = None
    network_weight: float = 1.0

    def init(self, key: PRNGKeyArray, episode: Episode) -> PyTree:
        """Returns the weights under the key `grammar`, and those of any network under `network`.

        The grammar's weights are already fitted, by expectation maximization from a random start.
        """
        grammar_key, network_key = jax.random.split(key)
        start = distributions(
            self.grammar.init(grammar_key, self.subcategories), self.grammar.table
        )
        params = {"grammar": from_distributions(call_on_host(self._fit, start, start))._asdict()}
        return params | (
            {"network": self.network.init(network_key, episode)} if self.network else {}
        )

    def loss(self, key: PRNGKeyArray, params: PyTree, episode: Episode) -> Float[Array, ""]:
        """Returns the grammar's loss, plus the network's loss on the episode.

        The grammar's loss is the negative log-likelihood per node of a random batch of training
        derivations. It does not depend on the episode.
        """
        grammar_key, network_key = jax.random.split(key)
        all_trees = self.trees or self.grammar.trees
        rows = jax.random.randint(grammar_key, (_BATCH_SIZE,), 0, np.shape(all_trees.rules)[0])
        trees = jax.tree.map(lambda x: jnp.asarray(x)[rows], all_trees)
        log_p = inside(Weights(**params["grammar"]), self.grammar.table, trees)
        loss = -log_p.sum() / (trees.rules >= 0).sum()
        if self.network:
            loss += self.network.loss(network_key, params["network"], episode)
        return loss

    def logits(self, params: PyTree, episode: Episode) -> Float[Array, "queries time tokens"]:
        """Returns the network's logits for the queries' targets, under teacher forcing."""
        if not self.network:
            raise InputError("This learner has no logits, because its grammar needs no network.")
        if not hasattr(self.network, "logits"):
            raise InputError("This learner's network has no logits over whole words.")
        return self.network.logits(params["network"], episode)

    def predict(
        self, params: PyTree, support: Examples, commands: Sequences, limit: int
    ) -> GrammarPrediction:
        """Returns the answer to each command, with the rules of its derivation if it has one."""
        by_network = Prediction(jnp.full((len(commands.tokens), limit), END))
        if self.network:
            by_network = self.network.predict(params["network"], support, commands, limit)
        shapes = jax.eval_shape(
            lambda: jax.tree.map(
                jnp.asarray, self._empty_candidates(commands.tokens, by_network.tokens)
            )
        )
        targets, scores, derivations, answerers = call_on_host(
            self._propose, shapes, self._distributions(params), commands.tokens, by_network.tokens
        )
        if self._reranks:
            log_p = functools.partial(self._log_probability, params, support, commands)
            scores += self.network_weight * lax.map(log_p, targets)
        chosen = scores.argmax(axis=0), jnp.arange(len(commands.tokens))
        finite = (
            by_network.finite
            & jnp.array([jnp.isfinite(x).all() for x in params["grammar"].values()]).all()
        )
        return GrammarPrediction(
            targets[chosen], finite, None, derivations[chosen], answerers[chosen]
        )

    def with_attributes(self, attributes: Mapping[str, Any]) -> Self:
        """Returns a copy in which these attributes are replaced. They may be traced.

        The entry `network` holds attributes of the network.
        """
        network = self.network and with_attributes(self.network, attributes.get("network", {}))
        return dataclasses.replace(self, **{**attributes, "network": network})

    def derive(
        self, params: PyTree, words: Sequence[str], target: Words | None = None
    ) -> Node | None:
        """Returns the best derivation of a command, or None. It cannot be called under `jit`.

        If a `target` is given, it returns the derivation of the candidate answer with that target.
        """
        proposer = self._proposer(self._distributions(params))
        found = proposer.candidates(tuple(words), self.candidates if self._reranks else 1)
        return next((x.derivation for x in found if target in (None, x.target)), None)

    def diagnose(self, command: Words, target: Words) -> Diagnosis:
        """Returns what the grammar lacks to derive a pair."""
        return diagnose(self.grammar, command, target, self.copy)

    @property
    def _reranks(self) -> bool:
        """Whether the network chooses among several answers of the grammar."""
        return self.grammar.is_loose and self.network is not None

    def _distributions(self, params: PyTree) -> Weights:
        return distributions(Weights(**params["grammar"]), self.grammar.table)

    def _fit(self, start: Weights) -> Weights:
        shares, transitions = (np.asarray(x, float) for x in start)
        fitted = fit(self.grammar, shares, transitions)
        return jax.tree.map(lambda x, like: x.astype(like.dtype), Weights(*fitted), start)  # type: ignore[arg-type]

    def _proposer(self, weights: Weights) -> Proposer:
        rules, slots = (np.asarray(x, np.float32).tobytes() for x in weights)
        return _proposer(
            self.grammar, self.subcategories, rules, slots, self.copy, self.is_well_formed
        )

    def _empty_candidates(self, commands: Any, network_tokens: Any) -> tuple[np.ndarray, ...]:
        """Returns arrays of padding for the candidates' targets, scores, derivations and sources.

        Their first two axes are `(candidates, commands)`. A derivation has at most two nodes for
        each word of its command.
        """
        shape = 1 + self.candidates if self._reranks else 1, len(commands)
        return (
            np.full((*shape, network_tokens.shape[1]), END, np.int32),
            np.full(shape, -np.inf, np.float32),
            np.full((*shape, 2 * commands.shape[1]), -1, np.int32),
            np.full(shape, ANSWERERS.index("network" if self.network else "nothing"), np.int32),
        )

    def _propose(
        self, weights: Weights, commands: Any, network_tokens: Any
    ) -> tuple[np.ndarray, ...]:
        """Parses the commands on the host, and fills in the arrays of `_empty_candidates`."""
        proposer, vocabulary = self._proposer(weights), self.target_vocabulary
        ids = {token: number for number, token in enumerate(vocabulary, start=1)}
        targets, scores, derivations, answerers = self._empty_candidates(commands, network_tokens)
        for line, (row, answer_row) in enumerate(zip(commands, network_tokens, strict=True)):
            host_progress.report("parsing")
            command = self._words(row)
            answer = copied_words(answer_row, vocabulary, command)
            if self._reranks:
                candidates = proposer.with_network_answer(answer, command, self.candidates)
            else:
                candidates = proposer.candidates(command, 1) or [Candidate(answer, 0)]
            for rank, (target, score, root) in enumerate(candidates):
                tokens = output_ids(target, ids, command)[: targets.shape[2]]
                targets[rank, line, : len(tokens)], scores[rank, line] = tokens, score
                if root:
                    answerers[rank, line] = ANSWERERS.index("grammar")
                    rules = [self.grammar.numbers.get(node.rule) for node in root.walk()]
                    derivations[rank, line, : len(rules)] = -1 if None in rules else rules
        return targets, scores, derivations, answerers

    def _words(self, ids: np.ndarray) -> Words:
        """Returns a command's words. An unknown word is a space and its id, as no real word is."""
        known = self.command_vocabulary
        return tuple(known[x - 1] if x <= len(known) else f" {x}" for x in ids[ids != END].tolist())

    def _log_probability(
        self,
        params: PyTree,
        support: Examples,
        commands: Sequences,
        tokens: Int[Array, "batch time"],
    ) -> Float[Array, " batch"]:
        """Returns the network's log-probability of one candidate target for each command."""
        if hasattr(self.network, "log_probability"):
            return self.network.log_probability(params["network"], commands, tokens)
        lengths = jnp.minimum((tokens != END).sum(axis=1) + 1, tokens.shape[1])
        targets = Sequences(tokens, lengths)
        logits = self.logits(params, Episode(support, Examples(commands, targets)))
        nll = optax.softmax_cross_entropy_with_integer_labels(logits, tokens)
        return -nll.sum(axis=1, where=targets.valid)


@functools.lru_cache(8)
def _proposer(
    grammar: Grammar,
    subcategories: int,
    rules: bytes,
    slots: bytes,
    copies: bool,
    check: Check | None,
) -> Proposer:
    """Returns a proposer for these weights, which are passed as bytes so that they can be hashed.

    Evaluation predicts many batches with the same weights, and the cache lets them share a parser.
    """
    each = np.frombuffer(rules, np.float32), np.frombuffer(slots, np.float32)
    shapes = (-1, subcategories), (-1, subcategories, subcategories)
    shares, transitions = map(np.reshape, each, shapes)
    return Proposer(grammar, shares, transitions, copies, check)
