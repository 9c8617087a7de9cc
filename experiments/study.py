"""Runs one of the studies in `studies/`. `study.py NAME --help` describes that study."""

import argparse

import cells
from studies import MEASUREMENTS, STUDIES

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=[*STUDIES, *MEASUREMENTS])
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="the study's own flags")
    given = parser.parse_args()
    if given.name in MEASUREMENTS:
        MEASUREMENTS[given.name](given.flags)
    else:
        plan, preset, write_data = STUDIES[given.name]
        cells.main(plan.__doc__, plan, preset, given.name, given.flags, write_data)
