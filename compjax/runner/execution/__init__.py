"""Training and scoring seeds on devices and hosts, with progress and checkpoints."""
