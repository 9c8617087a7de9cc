"""The figures that the transfer paper reports, which results show beside ours."""

from collections.abc import Mapping
from typing import Any

# The paper's table 1: accuracy on seen and on unseen combinations.
ACCURACIES: dict[str, dict[str, tuple[float, float]]] = {
    "standard": {"overlap": (89.6, 49.3), "words": (100, 27.0), "colored": (99.0, 48.8)},
    "no-noise": {"overlap": (79.8, 44.2), "words": (100, 11.3), "colored": (96.9, 37.7)},
    "no-auxiliary": {"overlap": (88.7, 51.1), "words": (100, 46.8), "colored": (98.7, 10.6)},
    "no-manifold": {"overlap": (69.8, 60.8), "words": (99.8, 51.9), "colored": (92.4, 81.8)},
    "proposed": {"overlap": (81.1, 69.4), "words": (100, 51.2), "colored": (96.2, 91.2)},
}


# On overlap, its figure 8: the mean and the standard deviation by the memory's size.
MEMORY = {100: (69.0, 0.6), 300: (68.2, 1.0), 500: (69.4, 0.3), 700: (69.6, 0.5), 900: (69.9, 0.4)}


# Its table 1: standard deviations on seen and on unseen combinations.
_SPREADS = {
    "standard": {"overlap": (0.3, 0.9), "words": (0.0, 6.7), "colored": (0.2, 4.3)},
    "no-noise": {"overlap": (0.9, 0.9), "words": (0.0, 6.2), "colored": (0.6, 4.0)},
    "no-auxiliary": {"overlap": (1.1, 0.7), "words": (0.0, 3.7), "colored": (0.3, 3.5)},
    "no-manifold": {"overlap": (2.3, 3.7), "words": (0.5, 3.3), "colored": (1.0, 1.4)},
    "proposed": {"overlap": (1.0, 0.3), "words": (0.0, 3.0), "colored": (0.4, 0.6)},
}
# On overlap, its section 6.3.
_ERROR_RATES = {
    ("standard", "transfer_error_rate"): (89.5, 0.7),
    ("proposed", "transfer_error_rate"): (68.3, 2.8),
    ("proposed", "transfer_error_rate_before_search"): (88.8, 2.0),
}
HUMANS = (10.0, 7.7)  # its appendix B, over 27 people


def figure(
    means: Mapping[str, float], config: Mapping[str, Any], name: str
) -> tuple[float, float | None] | None:
    """The paper's mean and standard deviation for one of a run's figures."""
    task, variant = config["task"], config["variant"]
    if not means or task is None:
        return (means[name], None) if name in means else None
    if task == "overlap":
        size = config["memory_size"]
        if variant == "proposed" and size != 500 and size in MEMORY:
            return MEMORY[size] if name == "test_accuracy" else None
        if (variant, name) in _ERROR_RATES:
            return _ERROR_RATES[variant, name]
    return (
        (means[name], _SPREADS[variant][task][name == "test_accuracy"]) if name in means else None
    )
