"""Lake's ablations of meta seq2seq, on row A."""

import cells


def plan(preset: str) -> list[cells.Cell]:
    return [
        cells.meta("the whole model", "A", preset),
        cells.meta("no support loss", "A", preset, "no-support-loss", support_loss=False),
        cells.meta("no decoder attention", "A", preset, "no-attention", attention=False),
        cells.meta("plain seq2seq", None, preset, "seq2seq", learner="seq2seq"),
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
