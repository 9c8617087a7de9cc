"""Measures how much of a test set a config's family of tasks can show in training."""

import math
from typing import Any

from compjax.meta.config import MetaConfig


def audit(config: MetaConfig) -> dict[str, Any]:
    """The family's size, and how much of the test set it can show in training."""
    from compjax.datasets.splits import divergence
    from compjax.meta.data import loading
    from compjax.meta.tasks.exposure import exposure
    from compjax.meta.tasks.families import count_tasks

    found = loading.load(config, with_supports=False)
    corpus, (command, target) = found.corpus, found.first_pairs[0]
    return {
        "tasks": found.manifest["tasks"],
        "tasks_log10": math.log10(count_tasks(found.family)),
        **exposure(corpus.train, corpus.test, found.family),
        "train_examples": len(found.read.train),
        "test_examples": corpus.test.size,
        "generated_examples": len(found.generated),
        "unseen_test_words": len(found.overlap.unseen_words),
        "test_pairs_in_training": found.overlap.test_in_training,
        "test_pairs_generated": found.overlap.test_generated,
        **divergence.difficulty(found.read.train, found.read.test),
        "first_pair": {"command": " ".join(command), "target": " ".join(target)},
        "notes": list(found.notes),
    }
