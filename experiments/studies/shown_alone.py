"""Does row I fail on the test set because its supports show `jump` only as a one-word command?

During training on add-jump, every verb of a long query also appears in a long command of the
support. At test time, `jump` does not. Swapping `walk` and `jump` in a support's commands and
targets keeps every meaning, but leaves `walk` appearing only as a one-word command. The same
training queries can therefore be asked with both kinds of support, without using any test line.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cells
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

import compjax
from compjax import meta
from compjax.datasets.text.pairs import Words, word_ids
from compjax.runner.store.formats import write_json

EPISODES = 500


def _trade(vocabulary: Words, *words: str) -> Array:
    """Returns the permutation of token ids that swaps two words."""
    ids = jnp.array([word_ids(vocabulary)[word] for word in words])
    return jnp.arange(len(vocabulary) + 1).at[ids].set(ids[::-1])


def episode(
    key: PRNGKeyArray, experiment: meta.MetaExperiment
) -> tuple[compjax.Examples, dict[str, compjax.Examples]]:
    """Draws queries and both kinds of support, before any task. Each support has every word."""
    query_key, support_key = jax.random.split(key)
    words = jnp.arange(len(experiment.command_vocabulary) + 1)[None]
    queries = meta.sample_support(query_key, experiment.pool, words, "uniform")
    support = meta.sample_support(support_key, experiment.pool, words, "safe")
    trade = meta.Task(
        _trade(experiment.command_vocabulary, "walk", "jump"),
        _trade(experiment.target_vocabulary, "I_WALK", "I_JUMP"),
    )
    return queries, {"as in training": support, "only alone": meta.apply_task(trade, support)}


@jax.jit
def accuracies(
    key: PRNGKeyArray, experiment: meta.MetaExperiment, params: PyTree
) -> dict[str, dict[str, Array]]:
    """Returns the accuracy on queries of several words, with and without `walk`, by support."""
    walk = word_ids(experiment.command_vocabulary)["walk"]

    def answer(key: PRNGKeyArray) -> tuple[dict[str, Array], dict[str, Array]]:
        episode_key, task_key = jax.random.split(key)
        queries, supports = episode(episode_key, experiment)
        task = meta.sample_task(task_key, experiment.family)
        commands, targets = meta.apply_task(task, queries)
        right = {}
        for name, support in supports.items():
            renamed = meta.apply_task(task, support)
            prediction = experiment.learner.predict(params, renamed, commands, experiment.limit)
            right[name] = meta.exact_match(prediction.tokens, targets.tokens)
        is_long, has_walk = commands.lengths > 2, (queries.commands.tokens == walk).any(axis=1)
        return right, {"with the verb": is_long & has_walk, "without it": is_long & ~has_walk}

    right, kinds = jax.lax.map(answer, jax.random.split(key, EPISODES))
    return {
        kind: {name: 100 * each.mean(where=chosen) for name, each in right.items()}
        for kind, chosen in kinds.items()
    }


def measure(arguments: Sequence[str]) -> None:
    """Measures row I's accuracy by how the support shows a verb. It reuses table 2's trainings."""
    parser = argparse.ArgumentParser(description=measure.__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--results", type=Path, default=cells.RESULTS)
    parser.add_argument(
        "--out", type=Path, default=Path("runs"), help="the folder for cached trainings"
    )
    flags = parser.parse_args(arguments)
    compjax.setup()
    config = compjax.meta_config(row="I")
    home = cells.trained(config, flags.seeds, flags.out / "trainings")
    per_seed = []
    for seed in range(flags.seeds):
        run = compjax.load_run(home, seed=seed)
        key = compjax.stream(jax.random.key(seed), "shown alone")
        per_seed.append(accuracies(key, run.experiment, run.params))
    found = jax.tree.map(lambda *each: [round(float(x), 3) for x in each], *per_seed)
    path = flags.results / "shown-alone.json"
    write_json(path, {"config": config.to_json(), "episodes": EPISODES, "accuracy": found})
    print(path.read_text())
