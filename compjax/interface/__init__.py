"""The contract between a method and the runner.

A method subclasses `Method`, and turns each config into a `Job`, which the runner trains, scores
and stores. `StoredRun` is what a finished run loads as. The built-in methods use this contract in
the same way as a method of your own does.
"""
