"""The built-in tasks. Each says how its samples are composed from their labels."""
