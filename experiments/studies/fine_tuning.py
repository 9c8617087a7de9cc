"""How far does a pretrained T5 generalize, by itself and as the network of a grammar?"""

import cells
from benchmarking.fine_tuning import MODEL

from studies import baselines

SEEDS = {"geoquery-template": 3, "geoquery-length": 1, "geoquery-tmcd": 1, "okapi-calendar": 1}
LEARNERS = {"t5": "pretrained", "grammar-t5": "grammar"}
# A cell is planned without its data, so these repeat the defaults that the training sets give.
_EPISODES = {
    "geoquery": {"t5": 700, "grammar-t5": 1_350},
    "okapi": {"t5": 1_750, "grammar-t5": 3_000},
}


def benchmarks(preset: str) -> list[cells.Cell]:
    """Fine-tunes T5-small on GeoQuery and Okapi, which it reads as the study `baselines` does."""
    return [
        baselines.cell(
            preset,
            name,
            benchmark,
            learner=learner,
            model=MODEL,
            episodes=_EPISODES[benchmark.partition("-")[0]][name],
        )._replace(seeds=seeds)
        for benchmark, seeds in SEEDS.items()
        for name, learner in LEARNERS.items()
    ]
