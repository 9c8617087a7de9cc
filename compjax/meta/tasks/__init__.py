"""Tasks that permute words, the episodes drawn from them, and what they reveal of the test set."""
