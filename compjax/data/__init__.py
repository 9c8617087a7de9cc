"""Files to arrays. Nothing here imports JAX."""
