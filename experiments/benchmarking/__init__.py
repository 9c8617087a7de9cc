"""The implementations that `experiments/benchmark.py` times, and the code that times them."""
