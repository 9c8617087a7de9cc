"""The built-in tasks. Each module defines how a task composes samples from labels."""
