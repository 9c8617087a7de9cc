"""Seeds over devices, checkpoints, results and progress. Nothing here knows either method."""
