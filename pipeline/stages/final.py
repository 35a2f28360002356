"""The last stage: the winner trains for longer, on the training and validation images together."""

import math

from pipeline.errors import SearchFailed
from pipeline.planning import probing
from pipeline.planning.budget import Timings
from pipeline.record.plan import Plan
from pipeline.record.trial import Trial
from pipeline.stages.probe import largest_probe, probes_of, refit_job
from pipeline.stages.queue import run_to_end
from pipeline.stages.session import Session
from vit.engine.protocol import Assignment
from vit.engine.sharing import default_threads
from vit.training.job import Job


def final(session: Session, winner: Trial) -> Trial:
    """Returns the trial whose weights are the result, scored on the test split."""
    if session.budget.limits.final_epochs == 0:
        return _evaluated(session, winner)
    advice = "Give another --final-epochs; 0 keeps the best trial's weights."
    return _evaluated(session, _trained(session, final_trial(session, winner), advice))


def final_against_probe(session: Session, tuned: Trial, probe: Trial) -> tuple[Trial, Trial]:
    """The winner and the result's trial, where `probe` has beaten the best fine-tuning.

    That was short, and may yet win at the final model's length. So it trains for that long without
    the validation images, which then decide.
    """
    if session.budget.limits.final_epochs == 0:
        return probe, _evaluated(session, probe)
    hurried = session.reserving(probing.closing_seconds(session.plan, probe))
    return _better_of(session, final_trial(hurried, tuned, refit=False), probe)


def final_without_search(session: Session, probe: Trial) -> tuple[Trial, Trial]:
    """Likewise, with no time for trials. Any that the probes have left goes to one fine-tuning."""
    budget, journal = session.budget, session.journal
    finals = [t for t in journal.trials("final") if t.outcome in ("running", "completed")]
    last = next((trial for trial in reversed(finals) if not trial.job.refit), None)
    sized_for = finals[-1].origin.final if finals else None
    if not sized_for or budget.has_more_time_than(finals[-1].number, sized_for):
        job = _sole_tuning(session, probe)
        if job and not (last and _passes(session.plan, last.job) >= _passes(session.plan, job)):
            last = journal.begin("final", job, budget.final_request(probe.number))
        elif finals:
            journal.write_ledger(budget.ledger_keeping(finals[-1].number))
    return _better_of(session, last, probe) if last else (probe, final(session, probe))


def final_alone(session: Session) -> Trial:
    """For one configuration that the validation images cannot score, so they train it too."""
    journal, job = session.journal, session.plan.first_job.replace(refit=True)
    earlier = [trial for trial in journal.trials("final") if trial.outcome != "failed"]
    model = earlier[-1] if earlier else journal.begin("final", job)
    advice = "Change its settings, and give another --out."
    return _evaluated(session, _trained(session, model, advice))


def final_trial(session: Session, winner: Trial, refit: bool = True) -> Trial:
    """The winner's newest final trial, unless it has failed or the command asks for more."""
    journal, request = session.journal, session.budget.final_request(winner.number)
    last = next((t for t in reversed(journal.trials("final")) if t.job.refit == refit), None)

    def new_job() -> Job:
        return _job(session, winner, last).replace(refit=refit)

    sized_for = last.origin.final if last and last.outcome in ("running", "completed") else None
    if not (last and sized_for and sized_for.winner == winner.number):
        return journal.begin("final", new_job(), request)
    if winner.stage == "probe":  # a solve has no epochs, but more time may read more images
        # Not `has_more_time_than`: a time that was too short to fine-tune may do for this.
        if (request.seconds or 0) <= (sized_for.seconds or 0):
            return last
        job = new_job()
        reads_more = (job.epoch_size or 0) > (last.job.epoch_size or 0)
        return journal.begin("final", job, request) if reads_more else last
    if request.epochs == last.job.epochs and not last.job.epoch_size:
        return last
    if request.epochs not in (None, sized_for.epochs):
        return journal.begin("final", new_job(), request)
    if not session.budget.has_more_time_than(last.number, sized_for):
        return last

    job = new_job()
    if _passes(session.plan, job) > _passes(session.plan, last.job):
        return journal.begin("final", job, request)
    journal.write_ledger(session.budget.ledger_keeping(last.number))
    session.display.say("--time is too short for a longer final model, so the last one stands.")
    return last


def _better_of(session: Session, tuning: Trial, probe: Trial) -> tuple[Trial, Trial]:
    tuned = _run(session, tuning)
    if tuned.outcome == "completed" and tuned.signed_score >= probe.signed_score:
        return tuned, _evaluated(session, tuned)
    return probe, final(session, probe)


def _sole_tuning(session: Session, probe: Trial) -> Job | None:
    plan, largest = session.plan, largest_probe(session, probe.params)
    if not (params := probing.sole_tuning(plan, session.budget, largest)):
        return None
    job = plan.job(params).replace(threads=session.executor.devices().threads)
    epochs, size = probing.sole_tuning_length(
        plan, session.budget, probe, params, _throughput(session, job)
    )
    return job.replace(epochs=epochs, epoch_size=size)


def _job(session: Session, winner: Trial, last: Trial | None) -> Job:
    """`last` is the final trial that it would replace."""
    plan, asked = session.plan, session.budget.limits.final_epochs
    if winner.stage == "probe":
        return refit_job(session, winner)
    if not session.budget.is_timed:  # more trials never shorten the model that a search had
        usual = session.regime.final_passes(plan, winner, session.executor.devices().gpu)
        return _job_of(session, winner, asked or max(usual, _passes(plan, last.job) if last else 0))

    is_new_winner = not (last and last.origin.final and last.origin.final.winner == winner.number)
    # Its recipe and its threads change its speed, so the job is timed at about the right length.
    estimate = session.budget.final_passes(Timings.of(winner, plan), is_new_winner)
    draft = _job_of(session, winner, max(estimate, 1))
    throughput = _throughput(session, draft)
    timings = Timings.of(winner, plan, throughput)
    if probes := probes_of(session, winner.params.backbone, winner.params.patch_size):
        timings = timings._replace(test_split=probing.testing_seconds(plan, probes[-1], winner))
    passes = session.budget.final_passes(timings, is_new_winner)
    if asked and passes < asked:
        session.display.say(f"--time leaves room for {passes:.3g} of the {asked} final epochs.")
    return _job_of(session, winner, passes)


def _job_of(session: Session, winner: Trial, passes: float) -> Job:
    """A few passes and a fraction become whole epochs of a sample each."""
    plan, cores = session.plan, session.executor.devices().threads
    epochs = math.ceil(passes) if passes < 20 else int(passes)
    return winner.job.replace(
        params=session.regime.final_params(plan, winner, session.journal.trials("search"), passes),
        epochs=epochs,
        epoch_size=max(round(passes * plan.refit_size / epochs), 1) if epochs > passes else None,
        seed=plan.seed,
        refit=True,
        test=False,
        threads=default_threads(winner.params, plan.cost(winner.params), cores),
    )


def _throughput(session: Session, job: Job) -> float:
    return session.regime.safety * session.executor.throughput(job, session.budget.timing_seconds)


def _passes(plan: Plan, job: Job) -> float:
    return job.epochs * (job.epoch_size or plan.refit_size) / plan.refit_size


def _run(session: Session, model: Trial) -> Trial:
    if session.folder.is_damaged(model):
        model = session.journal.begin("final", model.job, model.origin.final)
    return run_to_end(session, "final", [model], model.job.threads)[0]


def _trained(session: Session, model: Trial, advice: str) -> Trial:
    """`advice` is given if it fails."""
    model = _run(session, model)
    if model.outcome != "completed":
        raise SearchFailed(f"The final model {model.outcome}: {model.reason}. {advice}")
    return model


def _evaluated(session: Session, model: Trial) -> Trial:
    if model.outcome != "completed" or session.folder.is_damaged(model):
        raise SearchFailed(
            f"The weights of trial {model.number} are missing or damaged. Restore "
            f"{session.folder.model_of(model)}, or train a final model with --final-epochs N."
        )
    if model.test:
        return model
    scores = session.executor.evaluate(
        Assignment(model.job, session.folder.of(model), session.folder.path)
    )
    return session.journal.add_test_scores(model, scores)
