"""The contenders and the harness of `experiments/benchmark.py`."""
