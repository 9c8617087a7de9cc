"""Reads and writes the files of a run. `directory.py` shows how a run's folder is laid out."""
