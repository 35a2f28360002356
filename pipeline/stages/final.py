"""The last stage: the winner trains for longer, on the training and validation images together."""

import math

from pipeline.errors import SearchFailed
from pipeline.record.trial import Trial
from pipeline.stages.budget import seconds_for
from pipeline.stages.final_recipe import final_params
from pipeline.stages.policy import Policy
from pipeline.stages.session import Session
from vit.training.defaults import suited_threads
from vit.training.job import Job

LONGER = 4  # than a search trial, without --time
SAFETY = 0.97  # of the measured speed: a long run warms the device up


def final(session: Session, winner: Trial) -> Trial:
    """Returns the trial whose weights are the result, scored on the test split."""
    if session.options.final_epochs == 0:
        return _score_on_test(session, winner)
    model = _final_trial(session, winner)
    advice = "Give another --final-epochs; 0 keeps the best trial's weights."
    return _score_on_test(session, _train_to_end(session, model, advice))


def final_alone(session: Session) -> Trial:
    """For one configuration that the validation images cannot score, so they train it too."""
    journal, job = session.journal, session.plan.baseline.model_copy(update={"refit": True})
    earlier = [trial for trial in journal.trials("final") if trial.outcome != "failed"]
    model = earlier[-1] if earlier else journal.begin("final", job)
    advice = "Change its settings, and give another --out."
    return _score_on_test(session, _train_to_end(session, model, advice))


def _train_to_end(session: Session, model: Trial, advice: str) -> Trial:
    """`advice` is given if it fails."""
    if session.folder.is_damaged(model):
        model = session.journal.begin("final", model.job, model.origin)
    session.run("final", Policy([model]), 1, model.job.threads)
    model = session.journal.latest(model)
    if model.outcome != "completed":
        raise SearchFailed(f"The final model {model.outcome}: {model.reason}. {advice}")
    return model


def _score_on_test(session: Session, model: Trial) -> Trial:
    if model.outcome != "completed" or session.folder.is_damaged(model):
        raise SearchFailed(
            f"The weights of trial {model.number} are missing or damaged. Restore "
            f"{session.folder.model_of(model)}, or train a final model with --final-epochs N."
        )
    if model.test:
        return model
    scores = session.devices.call("examine", session.folder.of(model))
    return session.journal.add_test_scores(model, scores)


def _final_trial(session: Session, winner: Trial) -> Trial:
    """The winner's newest final trial, unless it has failed or the command asks for more."""
    options, journal, plan = session.options, session.journal, session.plan
    asked = {"winner": winner.number, "epochs": options.final_epochs, "time": options.time or 0}
    last = next(reversed(journal.trials("final")), None)
    is_sound = last and last.outcome in ("running", "completed")
    if not (last and is_sound and last.origin["winner"] == winner.number):
        return journal.begin("final", _job(session, winner), asked)
    if options.final_epochs == last.job.epochs and not last.job.epoch_size:
        return last
    if options.final_epochs not in (None, last.origin["epochs"]):
        return journal.begin("final", _job(session, winner), asked)

    outlasted = f"outlasted/{last.number}"  # the most --time that gave no longer model
    if (options.time or 0) <= journal.note(outlasted, last.origin["time"]):
        return last
    job, images = _job(session, winner), plan.data.train + plan.data.val
    new, old = (each.epochs * (each.epoch_size or images) for each in (job, last.job))
    if new > old:
        return journal.begin("final", job, asked)
    journal.set_note(outlasted, options.time)
    session.display.say("--time is too short for a longer final model, so the last one stands.")
    return last


def _job(session: Session, winner: Trial) -> Job:
    options, plan = session.options, session.plan
    images, searched = plan.data.train + plan.data.val, session.journal.trials("search")
    threads = suited_threads(
        winner.params, plan.cost(winner.params), session.devices.threads_alone()
    )

    def job_for(passes: float) -> Job:
        epochs = math.ceil(passes) if passes < 20 else int(passes)
        return Job(
            params=final_params(plan, winner, searched, passes),
            epochs=epochs,
            seed=plan.seed,
            objective=winner.job.objective,
            epoch_size=max(round(passes * images / epochs), 1) if epochs > passes else None,
            refit=True,
            threads=threads,
        )

    finals = session.journal.trials("final")
    if not options.time:  # more trials never shorten the model that a search already had
        earlier = [trial.job.epochs for trial in finals]
        return job_for(options.final_epochs or max([LONGER * winner.job.epochs, *earlier[-1:]]))

    budget, most = session.budget, session.budget.most_final_epochs
    guess = budget.left / seconds_for(winner, images)
    speed = SAFETY * session.images_a_second(job_for(min(max(guess, 1), most)))
    is_new = all(each.origin["winner"] != winner.number for each in finals[-1:])
    affordable = budget.final_images(speed, plan, is_new)
    passes = min(max(affordable, winner.metrics["images"]) / images, most)
    if passes < (options.final_epochs or 0):
        session.display.say(f"--time leaves room for {passes:.3g} of the {most} final epochs.")
    return job_for(passes)
