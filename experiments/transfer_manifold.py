"""Whether the search's reading of L2 explains where `no-manifold` differs from table 1 on colored.

These cells share their training with that table's.
"""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.transfer(
            f"no-manifold, {name}s in the search",
            "colored",
            "no-manifold",
            preset,
            f"{name}s-in-the-search",
            inference_l2=name,
        )._replace(seeds=1)
        for name in ("sum", "mean")
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan)
