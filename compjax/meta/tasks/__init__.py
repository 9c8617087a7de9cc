"""Families of word-permutation tasks, their episodes, and what those reveal of the test set."""
