"""The second stage: the best trial and its matched control are trained again, on fresh seeds."""

from collections.abc import Container
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from pipeline.planning.budget import FEWEST_SEEDS, Timings
from pipeline.record.trial import Trial, ranked
from pipeline.stages.queue import run_to_end
from pipeline.stages.session import Session
from pipeline.wording import about
from vit.params import Dropping, Params
from vit.training.job import Job


class Pair(NamedTuple):
    dropping: list[Trial]  # one for each seed
    plain: list[Trial]


def seeds_of(winner: Trial, pair: Pair | None) -> list[Trial]:
    """A control that won was the best of its seeds, so all of them stand for it."""
    return next((arm for arm in pair or () if winner in arm), [winner])


def confirm(session: Session, best: Trial) -> tuple[Trial, Pair | None]:
    """Returns the winner, and the pair if it was trained to the end."""
    plan, journal, say = session.plan, session.journal, session.display.say
    if not session.budget.limits.seeds:
        return best, None
    if not (control := _control(session, best)):
        if set(plan.space.values_of("drop_type")) != {"none"}:
            say("There is no verdict: no trial with dropping ran far enough to be ranked.")
        return best, None
    earlier = {
        trial.job: trial
        for trial in journal.trials("confirm")
        if trial.outcome not in ("interrupted", "failed") and not session.folder.is_damaged(trial)
    }
    if not (jobs := _jobs(session, best, control, earlier)):
        message = "--time is too short to test whether dropping patches helps."
        needed = journal.ledger.seeds[-1].needed if journal.ledger.seeds else None
        say(f"{message} That takes a --time of {about(needed)}." if needed else message)
        return best, None

    trials = [earlier.get(job) or journal.begin("confirm", job) for job in jobs]
    trials = run_to_end(session, "confirm", trials)
    for trial in trials:
        if trial.outcome != "completed":
            say(f"There is no verdict: {trial.name} {trial.outcome}.")
            return best, None

    repeats, controls = trials[::2], trials[1::2]
    in_space = control.drop_type in plan.space.values_of("drop_type")
    winner = ranked(controls)[0] if in_space and _mean(controls) > _mean(repeats) else best
    arms = (repeats, controls) if control.drop_type == "none" else (controls, repeats)
    return winner, Pair(*arms)


def _control(session: Session, best: Trial) -> Params | None:
    """The best trial with dropping off or, if it drops nothing, with the best drop setting."""
    space, values = session.plan.space, best.params.model_dump()
    if best.params.drop_type != "none":
        return space.params(values | {"drop_type": "none"})
    scored = [t for t in session.journal.trials("search") if t.outcome in ("completed", "pruned")]
    for trial in ranked(scored):
        control = space.params(values | trial.params.model_dump(include=set(Dropping.model_fields)))
        if control.drop_type != "none" and session.plan.may_train(control):
            return control
    return None


def _jobs(session: Session, best: Trial, control: Params, begun: Container[Job]) -> list[Job]:
    """The best trial's and its control's in turn, for as many seeds as there is time for."""
    plan, asked = session.plan, session.budget.limits.seeds
    pairs = [
        [plan.job(params).replace(seed=seed, test=True) for params in (best.params, control)]
        for seed in range(plan.seed + 1, plan.seed + 1 + asked)
    ]
    seeds = len(list(takewhile(lambda pair: all(job in begun for job in pair), pairs)))
    if seeds < asked:  # those that have begun stay, whatever the time
        seeds = max(seeds, _affordable_seeds(session, best))
    return [job for pair in pairs[:seeds] for job in pair] if seeds >= FEWEST_SEEDS else []


def _affordable_seeds(session: Session, best: Trial) -> int:
    """The answer goes into the ledger, so that the same command decides the same again."""
    if best.outcome != "completed":
        return 0
    if (seeds := session.budget.settled_seeds(best.number)) is None:
        devices, ledger = session.executor.devices(), session.journal.ledger
        budget, timings = session.budget, Timings.of(best, session.plan)
        seeds = budget.affordable_seeds(timings, devices)
        needed = budget.time_for_verdict(timings, devices)
        decision = budget.seed_decision(best.number, seeds).replace(needed=needed)
        session.journal.write_ledger(ledger.replace(seeds=(*ledger.seeds, decision)))
    return seeds


def _mean(trials: list[Trial]) -> float:
    return fmean(trial.signed_score for trial in trials)
