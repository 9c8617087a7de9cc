"""How far does a pretrained T5 generalize, by itself and as the network of a grammar?"""

import cells
from benchmarking.fine_tuning import MODEL

from studies import baselines

SEEDS = {"geoquery-template": 3, "geoquery-length": 1, "geoquery-tmcd": 1, "okapi-calendar": 1}
LEARNERS = {"t5": "pretrained", "grammar-t5": "grammar"}


def benchmarks(preset: str) -> list[cells.Cell]:
    """Fine-tunes T5-small on GeoQuery and Okapi, which it reads as the study `baselines` does."""
    return [
        baselines.cell(preset, name, benchmark, learner=learner, model=MODEL)._replace(seeds=seeds)
        for benchmark, seeds in SEEDS.items()
        for name, learner in LEARNERS.items()
    ]
