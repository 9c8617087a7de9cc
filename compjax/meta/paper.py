"""The 17 set-ups of the meta paper, and the accuracies that it reports for them.

The paper is Mitchell, Finn and Manning, *Challenges of Acquiring Compositional Inductive Biases via
Meta-Learning*. Each set-up is named after its *row* in the paper's table 2 or 3.
"""

from typing import Any, Literal

Row = Literal["A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K", "1", "2", "3", "4", "5", "6"]


# The columns are the permuted command words (the paper's W_c), the permuted target tokens (W_t),
# the support in training, the support at test time, and the paper's train and test accuracy.
_TABLES: dict[str, tuple[str, str, str, str, float, float]] = {
    "A": ("verbs", "verbs", "uniform", "primitives", 100, 99.7),
    "B": ("walk run look", "WALK RUN LOOK", "uniform", "primitives", 100, 0),
    "C": ("verbs", "none", "uniform", "primitives", 100, 0),
    "D": ("none", "verbs", "uniform", "primitives", 100, 50.0),
    "E": ("run look jump", "RUN LOOK JUMP", "uniform", "primitives", 100, 97.0),
    "F": ("run look jump", "LOOK JUMP", "uniform", "primitives", 100, 100),
    "G": ("look jump", "LOOK JUMP RUN", "uniform", "primitives", 100, 0),
    "H": ("look jump", "LOOK JUMP", "uniform", "primitives", 100, 0),
    "I": ("verbs and after", "verbs", "safe", "safe", 96.1, 94.3),
    "J": ("all", "verbs", "safe", "safe", 92.5, 84.2),
    "K": ("all", "all", "safe", "safe", 11.1, 0),
    "1": ("verbs", "verbs", "uniform", "primitives", 99.8, 99.4),
    "2": ("verbs", "verbs", "uniform", "uniform", 99.8, 84.7),
    "3": ("verbs", "verbs", "uniform", "safe", 99.7, 100),
    "4": ("verbs", "verbs", "safe", "safe", 99.7, 99.9),
    "5": ("verbs and after", "verbs", "uniform", "uniform", 73.5, 48.3),
    "6": ("verbs and after", "verbs", "safe", "safe", 97.0, 94.6),
}


_COLUMNS = ["command_words", "target_words", "train_support", "test_support"]
ROWS: dict[str, dict[str, Any]] = {
    row: dict(zip(_COLUMNS, cells[:4], strict=True)) for row, cells in _TABLES.items()
}
ACCURACIES = {row: cells[4:] for row, cells in _TABLES.items()}
HARD_ROWS = ("I", "J", "K", "5", "6")  # These rows permute more than the verbs.
