"""The stages of a search, in order. Each does only what the journal shows to be missing."""

import math
from collections import Counter

from pipeline.errors import SearchFailed
from pipeline.orchestration.final_job import final_job
from pipeline.orchestration.session import Session
from pipeline.record.trial import Trial

# Tune is imported inside the functions: after Ray's settings are in place, and only to train.


def search(session: Session) -> Trial:
    """Returns the leader."""
    options, journal = session.options, session.journal
    trials = options.trials or (math.inf if options.time else session.plan.trials)
    budget = [min(trials, 10**9), options.time or 10**9]
    spent = journal.note("search", "budgets_spent", [])
    if not any(budget[0] <= each[0] and budget[1] <= each[1] for each in spent):
        session.devices  # noqa: B018
        from pipeline.orchestration.search_stage import SearchPolicy
        from pipeline.orchestration.tuning import run_stage

        policy = SearchPolicy(session, trials)
        with session.display.stage("search", trials):
            run_stage(session, policy)
        if policy.used_up:
            session.display.say("The space is used up: every configuration in it has been tried.")
        journal.set_note("search", "seconds", session.seconds_used)
        journal.set_note("search", "budgets_spent", [*spent, budget])
    return _leader(journal.trials("search"))


def final(session: Session, winner: Trial) -> Trial:
    """Returns the trial whose weights are the result, scored on the test split."""
    model = winner
    if session.options.final_epochs != 0:
        model = _earlier_final(session, winner) or _begin_final(session, winner)
    if model.outcome == "running":
        session.devices  # noqa: B018
        from pipeline.orchestration.tuning import Policy, run_stage

        with session.display.stage("final", 1):
            run_stage(session, Policy([model]), model.job.threads)
        model = session.journal.latest(model)
    if model.outcome != "completed":
        raise SearchFailed(
            f"The final model {model.outcome}: {model.reason}. "
            "Give another --final-epochs; 0 keeps the best trial's weights."
        )
    if not model.test:
        accuracy = session.devices.call("test_accuracy", session.folder.model_of(model))
        model = session.journal.add_test_scores(model, {"test_acc": accuracy})
    return model


def _leader(trials: list[Trial]) -> Trial:
    """The best completed trial or, if time ran out before there was one, the furthest on."""
    for outcome in ("completed", "running", "pruned"):
        if found := [trial for trial in trials if trial.outcome == outcome and trial.history]:
            return max(found, key=lambda trial: trial.standing)
    counts = Counter(trial.outcome for trial in trials)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    raise SearchFailed(f"No trial completed ({tally}). The last: {trials[-1].reason}.")


def _earlier_final(session: Session, winner: Trial) -> Trial | None:
    """The newest final trial, unless it was made from other inputs or has failed."""
    options, finals = session.options, session.journal.trials("final")
    if not finals or finals[-1].outcome not in ("running", "completed"):
        return None
    origin = finals[-1].origin
    same_length = options.final_epochs in (None, origin["final_epochs"], finals[-1].job.epochs)
    had_the_time = (options.time or 0) <= origin["time"] or options.final_epochs == finals[
        -1
    ].job.epochs
    return (
        finals[-1] if origin["winner"] == winner.number and same_length and had_the_time else None
    )


def _begin_final(session: Session, winner: Trial) -> Trial:
    options, journal = session.options, session.journal
    job = final_job(session, winner)
    for trial in journal.trials("final"):
        if trial.outcome == "running":
            session.folder.tidy(journal.finish(trial, "interrupted", "a newer one replaced it"))
    origin = {
        "winner": winner.number,
        "final_epochs": options.final_epochs,
        "time": options.time or 0,
    }
    return journal.begin("final", job, origin)
