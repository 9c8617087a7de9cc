"""What each family of table 2 can show of the test set, exactly. It takes under a minute."""

import argparse
from pathlib import Path

from cells import RESULTS

import compjax
from compjax.jobs.meta import audit
from compjax.runs.files import write_json

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS)
    path = parser.parse_args().results / "audit.json"
    found = {
        hold_out: {
            row: audit(compjax.meta_config(row=row, hold_out=hold_out)) for row in "ABCDEFGHIJK"
        }
        for hold_out in ("meaning", "identity")
    }
    write_json(path, found)
    print(path.read_text())
