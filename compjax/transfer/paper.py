"""The transfer paper's figures beyond the means that a result stores."""

from compjax.report.runs import Run
from compjax.transfer.config import MEMORY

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


def figure(run: Run, name: str) -> tuple[float, float | None] | None:
    """The paper's mean and standard deviation for one of a run's figures."""
    means, task, variant = run.result["paper"], run.config["task"], run.config["variant"]
    if not means or task is None:
        return (means[name], None) if name in means else None
    if task == "overlap":
        size = run.config["memory_size"]
        if variant == "proposed" and size != 500 and size in MEMORY:
            return MEMORY[size] if name == "test_accuracy" else None
        if (variant, name) in _ERROR_RATES:
            return _ERROR_RATES[variant, name]
    return (
        (means[name], _SPREADS[variant][task][name == "test_accuracy"]) if name in means else None
    )
