"""The winner's longer schedule: how long it is, and what that changes in its recipe."""

import math
from typing import Any

from pipeline.orchestration.planning import CLOSING_SECONDS, most_final_epochs
from pipeline.orchestration.session import Session
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial
from vit.training.defaults import suited_regularisation
from vit.training.job import Job

LONGER = 4  # than a search trial, without --time
MIRROR_RETAINS = 0.97  # of the accuracy above chance, if mirroring keeps labels
AUGMENT_HARM = 1.5  # times the winner's errors; less than this is only slower learning
SAFETY = 0.97  # of the measured speed: a long run warms the device up


def final_job(session: Session, winner: Trial) -> Job:
    options, plan, images = (
        session.options,
        session.plan,
        session.plan.data.train + session.plan.data.val,
    )
    searched = session.journal.trials("search")

    def job_for(passes: float) -> Job:
        epochs = math.ceil(passes) if passes < 20 else int(passes)
        params = winner.params.model_copy(update=long_recipe(plan, winner, searched, passes))
        return Job(
            params=params,
            epochs=epochs,
            seed=plan.seed,
            epoch_size=max(round(passes * images / epochs), 1) if epochs > passes else None,
            refit=True,
            threads=session.devices.threads_alone(),
        )

    if not options.time:
        earlier = [trial.job.epochs for trial in session.journal.trials("final")]
        return job_for(options.final_epochs or max([LONGER * plan.epochs, *earlier[-1:]]))

    most = most_final_epochs(options.final_epochs)
    guess = session.seconds_left * winner.metrics["images"] / winner.metrics["seconds"] / images
    speed = SAFETY * session.images_a_second(job_for(min(max(guess, 1), most)))
    # Scoring a test image costs a third of training on one.
    affordable = speed * (session.seconds_left - CLOSING_SECONDS) - plan.data.test / 3
    passes = min(max(affordable, winner.metrics["images"]) / images, most)
    if passes < (options.final_epochs or 0):
        session.display.say(f"--time leaves room for {passes:.3g} of the {most} final epochs.")
    return job_for(passes)


def long_recipe(plan: Plan, winner: Trial, searched: list[Trial], passes: float) -> dict[str, Any]:
    """Changes to the winner's settings. Nothing that the user's space names is touched."""
    steps = round(passes * (plan.data.train + plan.data.val) / winner.params.batch_size)
    changes = suited_regularisation(passes, steps)
    if "augment" in plan.space.dimensions and _augmenting_is_harmless(winner, searched):
        changes["augment"] = "vary"
    if plan.data.mirror_safe is None and _mirroring_is_harmless(winner, len(plan.data.classes)):
        changes["flip"] = True
    if "augment" in plan.request:
        changes.pop("augment", None)
    if changes.get("augment", winner.params.augment) == "none":
        changes |= {"erase": 0.0, "mix": 0.0, "flip": winner.params.flip}
    return {name: value for name, value in changes.items() if name not in plan.request}


def _augmenting_is_harmless(winner: Trial, searched: list[Trial]) -> bool:
    """A short schedule may do best without augmentation, but a long one needs it."""
    errors = [
        1 - trial.metrics["val_acc"]
        for trial in searched
        if trial.params.augment == "vary" and len(trial.history) >= len(winner.history)
    ]
    return min(errors, default=1) <= AUGMENT_HARM * (1 - winner.metrics["val_acc"])


def _mirroring_is_harmless(winner: Trial, classes: int) -> bool:
    """The winner never saw a mirrored image. If it reads them all the same, they keep their labels."""
    chance = 1 / classes
    learned = winner.metrics["val_acc"] - chance
    retained = winner.metrics.get("mirror_acc", 0) - chance
    return learned > (1 - chance) / 2 and retained >= MIRROR_RETAINS * learned
