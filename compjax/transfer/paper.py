"""The results that the transfer paper reports, which compjax shows beside its own."""

from collections.abc import Mapping
from typing import Any

# Table 1 gives these mean accuracies, in percent, on seen and on unseen combinations.
ACCURACIES: dict[str, dict[str, tuple[float, float]]] = {
    "standard": {"overlap": (89.6, 49.3), "words": (100, 27.0), "colored": (99.0, 48.8)},
    "no-noise": {"overlap": (79.8, 44.2), "words": (100, 11.3), "colored": (96.9, 37.7)},
    "no-auxiliary": {"overlap": (88.7, 51.1), "words": (100, 46.8), "colored": (98.7, 10.6)},
    "no-manifold": {"overlap": (69.8, 60.8), "words": (99.8, 51.9), "colored": (92.4, 81.8)},
    "proposed": {"overlap": (81.1, 69.4), "words": (100, 51.2), "colored": (96.2, 91.2)},
}

# Figure 8 gives the mean and standard deviation of unseen accuracy on overlap, by memory size.
MEMORY = {100: (69.0, 0.6), 300: (68.2, 1.0), 500: (69.4, 0.3), 700: (69.6, 0.5), 900: (69.9, 0.4)}

# Table 1 gives these standard deviations on seen and on unseen combinations.
_STDS = {
    "standard": {"overlap": (0.3, 0.9), "words": (0.0, 6.7), "colored": (0.2, 4.3)},
    "no-noise": {"overlap": (0.9, 0.9), "words": (0.0, 6.2), "colored": (0.6, 4.0)},
    "no-auxiliary": {"overlap": (1.1, 0.7), "words": (0.0, 3.7), "colored": (0.3, 3.5)},
    "no-manifold": {"overlap": (2.3, 3.7), "words": (0.5, 3.3), "colored": (1.0, 1.4)},
    "proposed": {"overlap": (1.0, 0.3), "words": (0.0, 3.0), "colored": (0.4, 0.6)},
}

# Section 6.3 gives these means and standard deviations on overlap.
_ERROR_RATES = {
    ("standard", "transfer_error_rate"): (89.5, 0.7),
    ("proposed", "transfer_error_rate"): (68.3, 2.8),
    ("proposed", "transfer_error_rate_before_search"): (88.8, 2.0),
}

# Appendix B gives the mean and standard deviation of 27 people's accuracy on overlap.
HUMANS = (10.0, 7.7)


def figure(
    means: Mapping[str, float], config: Mapping[str, Any], name: str
) -> tuple[float, float | None] | None:
    """Returns the paper's mean and standard deviation for the metric `name`, if it reports one.

    `means` is the `paper` property of the run's config, which is empty if the run is not
    comparable.
    """
    task, variant = config["task"], config["variant"]
    if not means or task is None:
        return (means[name], None) if name in means else None
    if task == "overlap":
        size = config["memory_size"]
        if variant == "proposed" and size != 500 and size in MEMORY:
            return MEMORY[size] if name == "test_accuracy" else None
        if (variant, name) in _ERROR_RATES:
            return _ERROR_RATES[variant, name]
    if name not in means:
        return None
    seen_std, unseen_std = _STDS[variant][task]
    return means[name], unseen_std if name == "test_accuracy" else seen_std
