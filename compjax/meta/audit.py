"""Measures how much of a test set a config's family of tasks can show in training."""

import math
from typing import Any

from compjax.meta.config import MetaConfig


def audit(config: MetaConfig) -> dict[str, Any]:
    """Returns what `compjax audit` prints: the number of tasks, their exposure, and data counts."""
    # These imports load JAX, which the command line does not need for `--help`.
    from compjax.datasets.splits import divergence
    from compjax.meta.data import loading
    from compjax.meta.tasks.exposure import exposure
    from compjax.meta.tasks.families import count_tasks

    data = loading.load(config, with_supports=False)
    corpus, sources = data.corpus, data.sources
    command, target = sources.train[0]
    return {
        "tasks": data.manifest["tasks"],
        "tasks_log10": math.log10(count_tasks(data.family)),
        **exposure(corpus.train, corpus.test, data.family),
        "train_examples": len(sources.train),
        "test_examples": corpus.test.size,
        "generated_examples": len(data.generated),
        "unseen_test_words": len(data.overlap.unseen_words),
        "test_pairs_in_training": data.overlap.test_in_training,
        "test_pairs_generated": data.overlap.test_generated,
        **divergence.difficulty(sources.train, sources.test),
        "first_pair": {"command": " ".join(command), "target": " ".join(target)},
        "notes": list(data.notes),
    }
