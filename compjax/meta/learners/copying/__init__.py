"""What `align` and `fit` share: a lexicon that is inferred from the support, and a translator."""
