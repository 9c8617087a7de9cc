"""Runs a job's `Chooser`, which decides part of the experiment from the training data."""

from compjax.interface.job import Choice, Job
from compjax.runner.execution import hosts, stopping


def make_choice(job: Job, choice: Choice | None = None) -> Job:
    """Returns the job with its choice made. A job without a chooser is returned unchanged.

    A `choice` that was made earlier is reused. Otherwise process 0 runs the trials for all hosts.
    """
    chooser = job.chooser
    if chooser is None:
        return job
    choice = choice or hosts.on_leader(
        lambda: stopping.interruptibly(lambda: chooser.choose(job.experiment))
    )
    return job.with_choice(choice)
