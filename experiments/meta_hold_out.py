"""Table 2's rows A to H, with only the identity task held out, beside our default."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    planned = []
    for row in "ABCDEFGH":
        # Where one side is never permuted, only the identity keeps every meaning.
        if row in "CD":
            planned.append(cells.meta(f"{row}, either", row, preset))
        else:
            planned.append(cells.meta(f"{row}, meaning", row, preset))
            planned.append(
                cells.meta(f"{row}, identity", row, preset, "identity", hold_out="identity")
            )
    return planned


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
