"""Writes the human survey of the transfer paper's appendix B, or pools its saved answers."""

import argparse
from pathlib import Path

import survey
from transfer_samples import draw

import compjax
from compjax.report import page
from compjax.report.text import mean_std
from compjax.transfer import paper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the seed that selects the pictures")
    parser.add_argument("--out", type=Path, default=Path("runs", "survey.html"), help="the page")
    parser.add_argument(
        "--pool", nargs="+", type=Path, metavar="FILE", help="score these files of saved answers"
    )
    flags = parser.parse_args()
    try:
        if flags.pool:
            pooled = survey.pool(flags.pool)
            print(f"Readers: {len(pooled['per_seed'])}. Accuracy: {mean_std(pooled)}.")
            print("The paper's 27 readers: {} ± {}.".format(*paper.HUMANS))
        else:
            drawn = draw("overlap", 20, flags.seed)
            page.store(flags.out, survey.page(drawn["inputs"], drawn["numbers"]))
            print(f"The survey is {flags.out}")
    except compjax.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
