"""A translator that knows a word only by its role and its meaning, and writes by copying.

Roles decide how often each word is copied, and which comes next. Meanings decide the tokens. So the
translator never learns which words exist, and a learner's job is to fill in a `Glossary`.

Copying leaves no trace but the last few words copied and each word's remaining budget. So the
translator cannot learn whole targets by heart, nor count for itself.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compjax.data.pairs import END
from compjax.meta import fertility, layers
from compjax.meta.corpus import Examples, Sequences
from compjax.meta.glossary import Glossary
from compjax.meta.train import Prediction
from compjax.ops.lstm import stepper
from compjax.ops.packing import map_tokens

_RECALLED = 3  # copies
_MARKS = _RECALLED + 1


class _Command(NamedTuple):
    """What is worked out once for each word."""

    contexts: Float[Array, "batch time width"]
    keys: Float[Array, "batch time width"]
    echoes: Float[Array, "batch recalled*time width"]  # its say in later steps, once it is copied
    budgets: Float[Array, "batch time"]
    valid: Array


def _is_copy(meant: Float[Array, "batch steps time"]) -> Array:
    return meant.any(axis=2)


class _Trail(NamedTuple):
    """What copying has left behind, before each of some steps."""

    recent: tuple[Float[Array, "batch steps time"], ...]  # one-hot, the latest first
    used: Float[Array, "batch steps time"]

    @classmethod
    def empty(cls, batch: int, time: int) -> "_Trail":
        nothing = jnp.zeros((batch, 1, time))
        return cls((nothing,) * _RECALLED, nothing)

    def after(self, pointer: Array, meant: Float[Array, "batch 1 time"]) -> "_Trail":
        """Marks the word that means the token, if any does. Among several, the pointer decides."""
        is_copy, place = _is_copy(meant), jnp.where(meant, pointer, -1).argmax(axis=2)
        word = jax.nn.one_hot(place, meant.shape[2]) * is_copy[..., None]
        moved = zip((word, *self.recent), self.recent, strict=False)
        recent = tuple(jnp.where(is_copy[..., None], new, old) for new, old in moved)
        return _Trail(recent, self.used + word)


def _point(params: PyTree, command: _Command, trail: _Trail, memory: Array) -> tuple[Array, Array]:
    """Each step's state, and its attention over the command."""
    unspent = jax.nn.sigmoid(8 * (command.budgets[:, None] - trail.used - 0.5))
    latest, *earlier = trail.recent
    products = [unspent * word for word in trail.recent] + [latest * word for word in earlier]
    facts = jnp.stack([*(x.sum(axis=2) for x in products), unspent.max(axis=2)], axis=2)
    state = memory + jnp.concatenate(trail.recent, axis=2) @ command.echoes
    state = jnp.tanh(state + layers.affine(params["facts"], 4 * facts))
    weights, scores = 4 * layers.affine(params["marks"], state), state @ command.keys.mT
    for number, mark in enumerate([unspent, *trail.recent]):
        scores += weights[..., number, None] * mark
    return state, jax.nn.softmax(scores, where=command.valid[:, None])


@dataclasses.dataclass(frozen=True)
class Translator:
    """Each step points at a word. It copies that word's meaning, or generates a token that no word
    means, such as the end. An LSTM remembers the generated tokens."""

    target_vocabulary: int
    role_size: int
    width: int
    layers: int
    tuned: bool

    def init(self, key: PRNGKeyArray) -> PyTree:
        keys, width = iter(jax.random.split(key, 11)), self.width
        return {
            "end": 3 * jax.random.normal(next(keys), (self.role_size,)),
            "encoder": layers.init_lstm(next(keys), self.role_size, width, self.layers, 2),
            "fertility": fertility.init(next(keys), self.role_size, width),
            "words": layers.init_affine(next(keys), width, (1 + _RECALLED) * width),
            "embedding": jax.random.normal(next(keys), (self.target_vocabulary, width)),
            "memory": layers.init_lstm(next(keys), width, width, self.layers, 1),
            "facts": layers.init_affine(next(keys), 2 * _RECALLED, width),
            "marks": layers.init_affine(next(keys), width, _MARKS),
            "head": (
                layers.init_affine(next(keys), 2 * width, width),
                layers.init_affine(next(keys), width, self.target_vocabulary + 1),
            ),
        }

    def _read(
        self, key: PRNGKeyArray | None, params: PyTree, glossary: Glossary, commands: Sequences
    ) -> _Command:
        """A key adds unit noise to the roles."""
        roles = glossary.roles.at[END].set(params["end"])[commands.tokens]
        valid = layers.valid(commands)
        if key is not None:
            roles += jax.random.normal(key, roles.shape)
        contexts, _ = layers.read(params["encoder"], roles, commands.lengths, tuned=self.tuned)
        keys, *echoes = jnp.split(layers.affine(params["words"], contexts), 1 + _RECALLED, axis=2)
        budgets = fertility.predict(params["fertility"], roles, valid)
        budgets *= glossary.copied.sum(axis=1)[commands.tokens]
        return _Command(contexts, keys, jnp.concatenate(echoes, axis=1), budgets, valid)

    def _remember(self, params: PyTree, targets: Sequences, is_copy: Array) -> Array:
        """Before each step, the LSTM's reading of the tokens generated so far."""
        is_generated = layers.valid(targets) & ~is_copy
        before, rows = is_generated.cumsum(axis=1) - is_generated, jnp.arange(len(is_copy))[:, None]
        places = jnp.where(is_generated, before + 1, is_copy.shape[1])
        tokens = (
            jnp.full_like(targets.tokens, END).at[rows, places].set(targets.tokens, mode="drop")
        )
        inputs, lengths = params["embedding"][tokens], is_generated.sum(axis=1)
        states, _ = layers.read(params["memory"], inputs, lengths, tuned=self.tuned)
        return states[rows, before]

    def surprise(
        self, key: PRNGKeyArray | None, params: PyTree, glossary: Glossary, examples: Examples
    ) -> Float[Array, ""]:
        """Cross-entropy and the budgets' error, per target token. With no key, with no noise."""
        commands, targets = examples
        command = self._read(key, params, glossary, commands)
        copied, meant = glossary.match(examples)
        meant = meant.mT
        miscounted = fertility.error(command.budgets, copied, meant.sum(axis=1))
        command = command._replace(budgets=lax.stop_gradient(command.budgets))
        memory = self._remember(params, targets, _is_copy(meant))
        trail = _follow(*lax.stop_gradient((params, command, memory, meant)))
        state, pointer = _point(params, command, trail, memory)
        features = jnp.concatenate([state, pointer @ command.contexts], axis=2)
        ways = map_tokens(_ways, params["head"], features, *targets, tuned=self.tuned)
        chances = ways[..., 0] * (pointer * meant).sum(axis=2) + ways[..., 1]
        nats = -jnp.log(chances + 1e-9).sum(where=layers.valid(targets))
        return (nats + miscounted) / targets.lengths.sum()

    def decode(
        self, params: PyTree, glossary: Glossary, commands: Sequences, limit: int
    ) -> Prediction:
        """Greedy decoding, which stops once every sequence has ended."""
        command = self._read(None, params, glossary, commands)
        copied, rows = glossary.copied[commands.tokens], jnp.arange(len(commands.tokens))
        note = stepper(params["embedding"], params["memory"])

        def advance(carry: Any) -> Any:
            step, ended, trail, states, output, finite = carry
            state, pointer = _point(params, command, trail, states[-1][0].swapaxes(0, 1))
            features = jnp.concatenate([state, pointer @ command.contexts], axis=2)
            copying, generated = _choices(layers.head(params["head"], features))
            chances = copying * (pointer @ copied) + generated
            token = jnp.where(ended, END, chances[:, 0].argmax(axis=1))
            meant = copied[rows, None, :, token]
            is_copy = _is_copy(meant)
            noted = note(states, token)
            states = jax.tree.map(lambda *both: jnp.where(is_copy[None], *both), states, noted)
            trail = trail.after(pointer, meant)
            finite &= jnp.isfinite(chances).all()
            return step + 1, token == END, trail, states, output.at[:, step].set(token), finite

        output, blank = jnp.full((len(rows), limit), END), jnp.zeros((1, len(rows), self.width))
        trail, ended = _Trail.empty(*commands.tokens.shape), jnp.zeros(len(rows), bool)
        states = note([(blank, blank)] * self.layers, output[:, 0])
        carry = 0, ended, trail, states, output, jnp.array(True)
        *_, output, finite = lax.while_loop(lambda c: (c[0] < limit) & ~c[1].all(), advance, carry)
        return Prediction(output, finite)


def _choices(logits: Array) -> tuple[Array, Array]:
    """The chance of copying, and that of generating each token."""
    copying = jax.nn.sigmoid(logits[..., -1:])
    return copying, jax.nn.sigmoid(-logits[..., -1:]) * jax.nn.softmax(logits[..., :-1])


def _ways(weights: PyTree, features: Array, tokens: Array) -> Float[Array, "rows 2"]:
    """The chance of copying, and that of generating the given token."""
    copying, generated = _choices(layers.head(weights, features))
    return jnp.concatenate([copying, jnp.take_along_axis(generated, tokens[:, None], 1)], axis=1)


def _follow(params: PyTree, command: _Command, memory: Array, meant: Array) -> _Trail:
    """The trail of a known target."""

    def step(trail: _Trail, inputs: Any) -> tuple[_Trail, _Trail]:
        memory, meant = (x[:, None] for x in inputs)
        _, pointer = _point(params, command, trail, memory)
        return trail.after(pointer, meant), trail

    inputs = [x.swapaxes(0, 1) for x in (memory, meant)]
    _, trails = lax.scan(step, _Trail.empty(*command.budgets.shape), inputs)
    return jax.tree.map(lambda x: x[:, :, 0].swapaxes(0, 1), trails)
