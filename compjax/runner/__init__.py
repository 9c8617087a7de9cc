"""Running any method: seeds over devices and hosts, checkpoints, results and stored runs."""
