"""How far does a pretrained T5 generalize, by itself and as the network of a grammar?"""

import cells
from benchmarking.fine_tuning import MODEL

from studies import baselines

LEARNERS = {"t5": "pretrained", "grammar-t5": "grammar"}
# These are the learner, the benchmark, the seeds and the episodes of each cell. A cell is planned
# without its data, so the episodes repeat the defaults that the training sets give.
_CELLS = [
    ("t5", "geoquery-template", 3, 700),
    ("grammar-t5", "geoquery-template", 3, 1_350),
    ("t5", "geoquery-length", 1, 700),
    ("t5", "geoquery-tmcd", 1, 700),
    ("t5", "okapi-calendar", 1, 1_750),
]


def benchmarks(preset: str) -> list[cells.Cell]:
    """Fine-tunes T5-small on GeoQuery and Okapi, which it reads as the study `baselines` does."""
    return [
        baselines.cell(
            preset, name, benchmark, learner=LEARNERS[name], model=MODEL, episodes=episodes
        )._replace(seeds=seeds)
        for name, benchmark, seeds, episodes in _CELLS
    ]
