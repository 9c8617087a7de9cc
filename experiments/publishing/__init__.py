"""The tables and pictures of the manual, made from the result files. `published.py` writes them."""
