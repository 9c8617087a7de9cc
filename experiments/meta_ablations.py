"""Lake's ablations of meta seq2seq, on row A."""

import cells

ABLATIONS = {
    "the whole model": ("", {}),
    "no support loss": ("no-support-loss", {"support_loss": False}),
    "no decoder attention": ("no-attention", {"attention": False}),
}


def plan(preset: str) -> list[cells.Cell]:
    return [
        *(
            cells.meta(title, "A", preset, suffix, **settings)
            for title, (suffix, settings) in ABLATIONS.items()
        ),
        cells.meta("plain seq2seq", None, preset, "seq2seq", learner="seq2seq"),
    ]


if __name__ == "__main__":
    cells.main(__doc__, plan, "quick")
