"""The files of a run: writing them, reading them, and opening those of earlier releases."""
