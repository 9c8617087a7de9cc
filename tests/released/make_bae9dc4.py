"""Records what commit bae9dc4 added to the first release, through its public names alone.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE:tests python -m released.make_bae9dc4 tests/released/bae9dc4

The tests hold every later version to these files, so never make them again with newer code.
"""

import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np
from released import make
from released.make import IMAGES, LANGUAGE, SAFE, SEARCH, SEPARATOR

import compjax

PLAIN = {"latent_size": 4, "batch_size": 12, "eval_samples": 8}
TRANSFORMER = LANGUAGE | {"learner": "transformer", "width": 8, "heads": 2, "layers": 1}
GRAMMAR = {"learner": "grammar", "subcategories": 2, "eval_samples": 12}
LOOSE = LANGUAGE | GRAMMAR | {"train": "requests.tsv", "test": "more-requests.tsv"}
SPRITES = {"factors": "sprites.npz", "thresholds": (2, 2), **PLAIN}
VECTORS = {"data": "vectors.npz", **PLAIN}
OCCLUDED = {"task": "occluded", "images": "images", **PLAIN}
COLOURS = {"dax": "RED", "wif": "GREEN", "lug": "BLUE", "zup": "YELLOW"}
IN_MEMORY = {
    "train": [
        *COLOURS.items(),
        ("dax fep", "RED RED"),
        ("wif kiki lug", "BLUE GREEN"),
        ("dax blik wif", "RED GREEN"),
    ],
    "test": [("zup fep", "YELLOW YELLOW", "twice"), ("zup kiki dax", "RED YELLOW", "reversed")],
}

STORED = {
    "transformer": ("meta", TRANSFORMER),
    "transformer-with-supports": (
        "meta",
        TRANSFORMER | {"command_words": "verbs", "target_words": "verbs", "shared_layers": True},
    ),
    "grammar": ("meta", {"train": "train.tsv", "test": "cases.tsv", **GRAMMAR}),
    "loose-grammar": ("meta", LOOSE | {"recombined": 20, "candidates": 2}),
    "geca": ("meta", LANGUAGE | {"learner": "seq2seq", "augment": "geca"}),
    "keep-best": ("meta", LANGUAGE | SAFE | {"dev": "dev.tsv", "keep_best": True, "dev_checks": 2}),
    "in-memory": ("meta", LANGUAGE | IN_MEMORY | {"learner": "seq2seq"}),
    "started": ("meta", LANGUAGE | {"learner": "seq2seq", "train": "fewer.tsv"}),
    "unused-settings": ("meta", LANGUAGE | {"learner": "seq2seq", "row": "A", "role_size": 4}),
    "best": ("transfer", VECTORS | SEPARATOR | {"variant": "best"}),
    "standard": ("transfer", {"data": "vectors.npz", "variant": "standard", "latent_size": 4}),
    "occlusive": ("transfer", OCCLUDED | SEPARATOR),
    "factors": ("transfer", SPRITES | {"variant": "recombine"}),
}
STARTS = {"started": "runs/geca"}
SEEDS = {"standard": 2, "geca": 2}
GOLDENS = {
    **{name: STORED[name] for name in ("transformer", "transformer-with-supports", "geca")},
    **{name: STORED[name] for name in ("grammar", "loose-grammar", "occlusive", "factors")},
    "several-tasks": ("meta", LANGUAGE | {"tasks_per_step": 3}),
    "occluded-proposed": ("transfer", {"task": "occluded", **IMAGES, **SEARCH}),
}


def default_settings():
    """Every way to name a run, by its method."""
    yield from make.default_settings()
    presets = [{}, {"preset": "paper"}]
    learners = [{}, *({"learner": x} for x in ("transformer", "grammar", "align", "best"))]
    data = [{}, {"row": "A"}, {"train": "a", "test": "b"}, {"split": "mcd1"}]
    data += [{"dataset": x} for x in ("cogs", "cogs-variable-free", "recogs", "slog")]
    for preset, learner, source in itertools.product(presets, learners, data):
        yield "meta", preset | learner | source
    variants = [{"variant": x} for x in ("proposed", "standard", "recombine", "best", "ceiling")]
    tasks = [{"task": "occluded"}, {"factors": "a", "thresholds": [1, 1]}]
    for preset, variant, task in itertools.product(presets, variants, tasks):
        yield "transfer", preset | variant | task


def write_data():
    make.write_data()
    train, test = (Path(f"{x}.tsv").read_text().splitlines()[1:] for x in ("train", "test"))
    Path("cases.tsv").write_text("".join(f"{x}\t{x.split()[1]}\n" for x in test))
    Path("fewer.tsv").write_text("".join(f"{x}\n" for x in train[:30] + train[-4:]))
    Path("dev.tsv").write_text(
        "dax fep fep\tRED RED RED RED\nwif blik dax blik lug\tGREEN RED BLUE\n"
    )

    # Many wordings of a few meanings, for which the grammar becomes a loose one.
    rng, filler = (
        np.random.default_rng(0),
        ["fep", "kiki", "blik", "so", "now", "do", "try", "say", "put", "get"],
    )
    lines = []
    for _ in range(72):
        first, second = rng.choice(list(COLOURS), 2, replace=False)
        a, b, c, d = rng.choice(filler, 4, replace=False)
        target = f"mix ( {COLOURS[first]} , {COLOURS[second]} )"
        lines.append(f"{a} {b} {first} {c} {second} {d}\t{target}\n")
    Path("requests.tsv").write_text("".join(lines[:60]))
    Path("more-requests.tsv").write_text("".join(lines[60:]))

    labels = np.array(list(itertools.product(range(3), repeat=2)) * 6)
    images = np.zeros((len(labels), 8, 8), np.uint8)
    for image, (down, across) in zip(images, labels, strict=True):
        image[2 * down : 2 * down + 3, 2 * across : 2 * across + 3] = rng.integers(200, 256)
    np.savez_compressed("sprites", images=images, labels=labels)


def options(name):
    """The arguments of `compjax.run` for a stored run, besides its config."""
    return {"out": f"runs/{name}", "seeds": SEEDS.get(name, 1), "start": STARTS.get(name)}


def store(name):
    config = make.make_config(*STORED[name], make.STORED_STEPS)
    compjax.run(config, checkpoint_seconds=0, **options(name))
    if name in ("occlusive", "factors"):  # whose checkpoints are large
        min(Path(f"runs/{name}/checkpoint/seed-0").glob("step-*.npz")).unlink()
    return make.answers(compjax.load_run(f"runs/{name}"))


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    compjax.setup()
    write_data()
    for name, content in [
        ("defaults", make.resolved_defaults(default_settings())),
        ("answers", {name: store(name) for name in STORED}),
        ("goldens", {name: make.golden(*case) for name, case in GOLDENS.items()}),
    ]:
        Path(f"{name}.json").write_text(json.dumps(content) + "\n")
    for path in Path("runs").rglob("manifest.json"):  # which say where they were made
        path.write_text(path.read_text().replace(json.dumps(str(Path.cwd())), '"."'))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
