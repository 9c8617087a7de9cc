"""Whether the search's reading of L2 explains where colored differs from table 1.

These cells share their training with that table's. `proposed` takes the reading that is best on
validation images, in `transfer_readings.py`.
"""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(
            f"{variant}, {name}s in the search",
            "colored",
            variant,
            preset,
            f"{name}s-in-the-search",
            **dict.fromkeys(uses, name),
        )._replace(seeds=seeds)
        for variant, name, uses, seeds in [
            ("proposed", "sum", ["inference_l2", "manifold_l2"], 5),
            ("no-manifold", "sum", ["inference_l2"], 1),
            ("no-manifold", "mean", ["inference_l2"], 1),
        ]
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
