"""Records what a release computes and stores, through its public names alone.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/make.py tests/released/5384817

The tests hold every later version to these files, so never make them again with newer code.
"""

import dataclasses
import itertools
import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from PIL import Image

import compjax

LANGUAGE = {"train": "train.tsv", "test": "test.tsv", "width": 6, "eval_samples": 12}
LANGUAGE |= {"support_size": 8, "query_size": 4}
SAFE = {"train_support": "safe", "test_support": "safe"}
BATCHES = {"batch_size": 12, "memory_size": 6, "eval_samples": 8, "latent_size": 4}
SEPARATOR = {"variant": "recombine", "separator_width": 8, "code_size": 2}
IMAGES = {"images": "images", **BATCHES}
SEARCH = {"inference_steps": 3}
PAPER_VARIANTS = ("proposed", "standard", "no-noise", "no-auxiliary", "no-manifold")

GOLDEN_STEPS = 4
GOLDENS = {
    "meta-seq2seq": ("meta", {"row": "A", "width": 6, "layers": 2, "eval_samples": 12}),
    "no-attention": ("meta", LANGUAGE | SAFE | {"attention": False, "support_loss": False}),
    "seq2seq": ("meta", LANGUAGE | {"learner": "seq2seq"}),
    "align": ("meta", LANGUAGE | {"learner": "align", "layers": 2}),
    "fit": ("meta", LANGUAGE | {"learner": "fit"}),
    **{
        f"words-{variant}": ("transfer", {"task": "words", "variant": variant, **BATCHES})
        for variant in (*PAPER_VARIANTS, "ceiling")
    },
    "overlap-proposed": ("transfer", {"task": "overlap", **IMAGES, **SEARCH}),
    "colored-proposed": ("transfer", {"task": "colored", **IMAGES, **SEARCH}),
    "words-recombine": ("transfer", {"task": "words", **BATCHES, **SEPARATOR}),
    "overlap-recombine": ("transfer", {"task": "overlap", **IMAGES, **SEPARATOR}),
    "colored-recombine": ("transfer", {"task": "colored", **IMAGES, **SEPARATOR}),
}

STORED_STEPS = 55  # which leaves checkpoints at the steps 44 and 55
STORED = {
    "meta-seq2seq": ("meta", LANGUAGE),
    "align": ("meta", LANGUAGE | {"learner": "align", "role_size": 4}),
    "fit": ("meta", LANGUAGE | {"learner": "fit", "role_size": 4}),
    "own-learner": ("meta", LANGUAGE),
    "proposed": ("transfer", {"data": "vectors.npz", "additive": False, **BATCHES, **SEARCH}),
    "recombine": ("transfer", {"data": "vectors.npz", **BATCHES, **SEPARATOR}),
    "colored": ("transfer", {"task": "colored", **IMAGES, **SEARCH}),
    "own-modules": ("transfer", {**BATCHES, **SEARCH}),
}
SWEEP = {"learning_rate": [0.01, 0.1]}  # around own-learner, with Adam


@dataclasses.dataclass(frozen=True)
class Nearest:
    """Answers with the target of the support command that shares the most words with the query."""

    def init(self, key, episode):
        return {"weights": jnp.ones((1, 8))}

    def scores(self, params, support, commands):
        ours, theirs = (jax.nn.one_hot(x.tokens, 8).sum(axis=1) for x in (commands, support[0]))
        return (ours * params["weights"]) @ theirs.T

    def loss(self, key, params, episode):
        support, (commands, targets) = episode
        is_right = targets.tokens[:, :1] == support.targets.tokens[None, :, 0]
        return 4 - (jax.nn.softmax(self.scores(params, support, commands)) * is_right).sum()

    def predict(self, params, support, commands, limit):
        tokens = support.targets.tokens[self.scores(params, support, commands).argmax(axis=1)]
        return compjax.Prediction(jnp.pad(tokens, ((0, 0), (0, limit - tokens.shape[1]))))


class Extractor(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.DenseGeneral((2, 4))(x)


class Decoder(nn.Module):
    @nn.compact
    def __call__(self, latents):
        return nn.DenseGeneral(6, axis=(1, 2))(latents)


def compose(key, patterns, labels):
    return patterns[jnp.arange(2), labels].sum(axis=0) + 0.1 * jax.random.normal(key, (6,))


PATTERNS = (np.arange(36).reshape(2, 3, 6) ** 2 % 11 / 8).astype(np.float32)
PARTS = {
    "own-learner": {"learner": Nearest(), "optimizer": optax.sgd(0.25)},
    "own-modules": {
        "composition": compjax.Composition(compose, (3, 3), PATTERNS),
        "extractor": Extractor(),
        "decoder": Decoder(),
        "optimizer": optax.adamw,
    },
}


def all_settings(method, settings, steps):
    if method == "meta":
        return settings | {"episodes": steps}
    readings = {"reconstruction_l2": "norm", "inference_l2": "norm", "manifold_l2": "mean"}
    return readings | {"hidden_l2": "mean"} | settings | {"steps": steps}


def make_config(method, settings, steps):
    make = compjax.meta_config if method == "meta" else compjax.transfer_config
    return make(**all_settings(method, settings, steps))


def default_settings():
    """Every way to name a run, by its method."""
    presets = [{}, {"preset": "paper"}]
    learners = [{"learner": x} for x in ("meta-seq2seq", "seq2seq", "align", "fit", "best")]
    families = [{}, *({"row": row} for row in "ABCDEFGHIJK123456")]
    families += [{"command_words": "auto", "target_words": "auto"}, {"train": "a", "test": "b"}]
    for preset, learner, family in itertools.product(presets, learners, families):
        yield "meta", preset | learner | family
    variants = [{"variant": x} for x in (*PAPER_VARIANTS, "recombine", "best", "ceiling")]
    tasks = [{}, *({"task": task} for task in ("overlap", "words", "colored"))]
    tasks += [{"data": "a"}, {"additive": False}]
    for preset, variant, task in itertools.product(presets, variants, tasks):
        if not ("data" in task and variant["variant"] == "ceiling"):
            yield "transfer", preset | variant | task


def resolved_defaults(named_settings):
    """Each method's whole default config, and for every named run what differs from it."""
    makers = {"meta": compjax.meta_config, "transfer": compjax.transfer_config}
    whole = {method: make().to_json() for method, make in makers.items()}
    named = []
    for method, settings in named_settings:
        config = makers[method](**settings)
        differences = {k: v for k, v in config.to_json().items() if v != whole[method][k]}
        named.append([method, settings, differences, config.paper])
    return {"whole": whole, "named": named}


def answers(run):
    """What a stored run says to a few inputs: as text, and as numbers where it gives any."""
    if run.config.method == "meta":
        commands = ["dax", "wif fep", "zup kiki lug", "lug fep blik zup"]
        return {"text": run.predict(commands), "numbers": []}
    x = np.cos(np.arange(3.0 * np.prod(run.input_shape))).reshape(3, *run.input_shape) ** 2
    logits = jax.jit(lambda p, m, x: run.classify(p, run.search(p, m, x)))
    numbers = np.concatenate(logits(run.params, run.memory, run.encode(x)), axis=1)
    return {"text": list(map(" ".join, run.predict(x))), "numbers": numbers.tolist()}


def write_data():
    runpy.run_path(str(Path(compjax.__file__).parents[1] / "examples" / "invented_language.py"))
    rng = np.random.default_rng(0)
    for label, number in itertools.product(range(4), range(2)):
        Path("images", str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8), np.uint8)).save(f"images/{label}/{number}.png")
    y = np.array(list(itertools.product(range(3), repeat=2)) * 2)
    x = PATTERNS[[0, 1], y].sum(axis=1) + rng.normal(0, 0.1, (len(y), 6)).astype(np.float32)
    seen = y[:, 0] != y[:, 1]
    np.savez("vectors", train_x=x[seen], train_y=y[seen], test_x=x[~seen], test_y=y[~seen])


def golden(method, settings):
    """Each step's losses, each weight's norm after the last, and the metrics, for seed 1."""
    with tempfile.TemporaryDirectory() as out:
        result = compjax.run(make_config(method, settings, GOLDEN_STEPS), first_seed=1, out=out)
        arrays = dict(np.load(max(Path(out).glob("checkpoint/seed-1/step-*.npz"))))

    def under(prefix):
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    return {
        "curves": {name: curve.tolist() for name, curve in under("curves/").items()},
        "norms": {name: float(np.linalg.norm(x)) for name, x in under("params/").items()},
        "metrics": {name: metric["mean"] for name, metric in result["metrics"].items()},
    }


def store(name):
    config, parts = make_config(*STORED[name], STORED_STEPS), PARTS.get(name, {})
    compjax.run(config, out=f"runs/{name}", checkpoint_seconds=0, **parts)
    if name == "colored":  # whose checkpoints are large
        min(Path("runs/colored/checkpoint/seed-0").glob("step-*.npz")).unlink()
    if name == "own-learner":
        compjax.sweep(config, SWEEP, seeds=2, out="runs/sweep", learner=parts["learner"])
    return answers(compjax.load_run(f"runs/{name}", **parts))


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    compjax.setup()
    write_data()
    for name, content in [
        ("defaults", resolved_defaults(default_settings())),
        ("answers", {name: store(name) for name in STORED}),
        ("goldens", {name: golden(*case) for name, case in GOLDENS.items()}),
    ]:
        Path(f"{name}.json").write_text(json.dumps(content) + "\n")
    for path in Path("runs").rglob("manifest.json"):  # which say where they were made
        path.write_text(path.read_text().replace(json.dumps(str(Path.cwd())), '"."'))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
