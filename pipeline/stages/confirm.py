"""The second stage: the leader and its matched control are trained again, on fresh seeds."""

from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean

from pipeline.record.trial import Trial, ranked
from pipeline.stages.policy import Policy
from pipeline.stages.session import Session
from vit.params import Dropping, Params


@dataclass(frozen=True)
class Pair:
    dropping: list[Trial]  # one for each seed
    plain: list[Trial]

    def arm_of(self, trial: Trial) -> list[Trial] | None:
        return next((arm for arm in (self.dropping, self.plain) if trial in arm), None)


def confirm(session: Session, leader: Trial) -> tuple[Trial, Pair | None]:
    """Returns the winner, and the pair if it was trained to the end."""
    plan, journal = session.plan, session.journal
    if not session.options.confirm:
        return leader, None
    if not (control := _control(session, leader)):
        if set(plan.space.values_of("drop_type")) != {"none"}:
            session.display.say("There is no verdict: no trial with dropping has a score to go by.")
        return leader, None
    jobs = [
        plan.job(params).model_copy(update={"seed": plan.seed + 1 + index, "test": True})
        for index in range(session.options.confirm)
        for params in (leader.params, control)
    ]
    earlier = {
        trial.job: trial
        for trial in journal.trials("confirm")
        if trial.outcome not in ("interrupted", "failed") and not session.folder.is_damaged(trial)
    }
    if not earlier.keys() >= set(jobs):
        begun = len(list(takewhile(lambda job: job in earlier, jobs))) // 2  # seeds that stay
        jobs = jobs[: 2 * max(_affordable_seeds(session, leader), begun if begun > 1 else 0)]
    if not jobs:
        session.display.say("--time is too short for the confirm stage, so there is no verdict.")
        return leader, None

    trials = [earlier.get(job) or journal.begin("confirm", job) for job in jobs]
    session.run("confirm", Policy(trials), len(trials))
    trials = [journal.latest(trial) for trial in trials]
    for trial in trials:
        if trial.outcome != "completed":
            session.display.say(f"There is no verdict: {trial.name} {trial.outcome}.")
            return leader, None

    leaders, controls = trials[::2], trials[1::2]
    in_space = control.drop_type in plan.space.values_of("drop_type")
    beaten = in_space and fmean(t.merit for t in controls) > fmean(t.merit for t in leaders)
    winner = ranked(controls)[0] if beaten else leader
    arms = (leaders, controls) if control.drop_type == "none" else (controls, leaders)
    return winner, Pair(*arms)


def _control(session: Session, leader: Trial) -> Params | None:
    """The leader with dropping off or, if it drops nothing, with the best drop setting."""
    space, values = session.plan.space, leader.params.model_dump()
    if leader.params.drop_type != "none":
        return space.params(values | {"drop_type": "none"})
    scored = [t for t in session.journal.trials("search") if t.outcome in ("completed", "pruned")]
    for trial in ranked(scored):
        control = space.params(values | trial.params.model_dump(include=set(Dropping.model_fields)))
        if control.drop_type != "none" and session.plan.allows(control):
            return control
    return None


def _affordable_seeds(session: Session, leader: Trial) -> int:
    """The answer is noted, so that the same command decides the same again."""
    options, journal = session.options, session.journal
    if leader.outcome != "completed":
        return 0
    if not options.time:
        return options.confirm
    if journal.note("no_time_to_confirm") == [leader.number, options.confirm, options.time]:
        return 0  # as release 0.1 stored it
    question = f"seeds/{leader.number}/{options.confirm}/{options.time}"
    if journal.note(question) is None:
        seeds = session.budget.confirm_seeds(leader, session.plan, session.devices)
        journal.set_note(question, seeds)
    return journal.note(question)
