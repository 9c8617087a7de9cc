"""Latent optimization: compositions, models, training and inference.

Everything is written for one seed, as pure functions of a key and arrays.
"""
