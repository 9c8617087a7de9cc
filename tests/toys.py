"""Learners that compile at once, and a small language, for tests of everything around a learner."""

import dataclasses
import itertools
from pathlib import Path

import jax.numpy as jnp

import compjax
from compjax import datasets

COLOURS = {"dax": "RED", "wif": "GREEN", "lug": "BLUE", "zup": "YELLOW"}


def colour_language():
    """Returns the training and the test pairs of `examples/invented_language.py`."""
    phrases = COLOURS | {f"{word} fep": f"{colour} {colour}" for word, colour in COLOURS.items()}
    pairs = dict(phrases)
    for (first, one), (second, other) in itertools.product(phrases.items(), repeat=2):
        pairs[f"{first} blik {second}"] = f"{one} {other}"
        pairs[f"{first} kiki {second}"] = f"{other} {one}"
    test = [pair for pair in pairs.items() if "zup" in pair[0] and pair[0] != "zup"]
    return [pair for pair in pairs.items() if pair not in test] + [*COLOURS.items()] * 10, test


def write_tsv(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
    return str(path)


@dataclasses.dataclass(frozen=True)
class Constant:
    """Gives the same answer, as token ids, to every command."""

    answer: tuple[int, ...] = (1,)

    @classmethod
    def saying(cls, text, train, tokenizer=None):
        tokenizer = tokenizer or datasets.Tokenizer()
        words = sorted({word for _, target, *_ in train for word in tokenizer(target)})
        return cls(tuple(words.index(word) + 1 for word in tokenizer(text)))

    def init(self, key, episode):
        return {"weight": jnp.float32(1)}

    def loss(self, key, params, episode):
        return params["weight"] ** 2

    def predict(self, params, support, commands, limit):
        row = jnp.pad(jnp.array(self.answer, int), (0, limit - len(self.answer)))
        return compjax.Prediction(jnp.tile(row, (len(commands.tokens), 1)))


def toy_config(train, test, **settings):
    one_task = {"command_words": "none", "target_words": "none", "test_support": "uniform"}
    sizes = {"episodes": 1, "support_size": 2, "query_size": 2}
    return compjax.meta_config(train=train, test=test, **one_task | sizes | settings)


def toy_run(train, test, out=None, learner=None, seeds=1, start=None, **settings):
    config, learner = toy_config(train, test, **settings), learner or Constant()
    return compjax.run(config, out=out, learner=learner, seeds=seeds, start=start, progress=False)
