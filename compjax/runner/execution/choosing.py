"""Lets a method choose part of its experiment from the training data, once for all hosts."""

from compjax.interface.job import Choice, Job
from compjax.runner.execution import hosts, stopping


def settled(job: Job, choice: Choice | None = None) -> Job:
    """The job once it has chosen, if it has something to choose. An earlier `choice` stands."""
    chooser = job.chooser
    if chooser is None:
        return job
    choice = choice or hosts.on_leader(
        lambda: stopping.interruptibly(lambda: chooser.choose(job.experiment))
    )
    return job.with_choice(choice)
