"""What a larger --time does to a finished search, on a made-up record and with no training."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pipeline.options import Options
from pipeline.record.journal import Journal
from pipeline.stages.budget import Budget
from pipeline.stages.confirm import confirm
from pipeline.stages.final import _final_trial
from pipeline.stages.planning import make_plan
from pipeline.stages.search import SearchPolicy
from search_spaces import read_space

CHOOSING, FINAL = 180, 410  # seconds, of the 600 that the first run had


@pytest.fixture
def rerun(digits, tmp_path):
    plan = make_plan(Options(), digits, read_space("default"), gpu=False)
    journal = Journal(tmp_path / "study.log", writable=True)
    asked = {"winner": 0, "epochs": None, "time": 600}
    for stage, seconds in (("search", 20), ("final", FINAL)):
        epochs = [{"val_acc": 0.9, "seconds": seconds, "images": 2_000}] * plan.epochs
        trial = journal.extend(journal.begin(stage, plan.baseline, asked), 1, epochs)
        journal.finish(trial, "completed")
    journal.set_note("seconds", CHOOSING)

    def session(seconds):
        return SimpleNamespace(
            options=(options := Options(time=seconds)),
            plan=plan,
            journal=journal,
            budget=Budget(options, journal, time.monotonic()),
            devices=SimpleNamespace(capacity=lambda: 2, lanes=1, threads_alone=lambda: 1),
            images_a_second=lambda job: plan.epochs * 1438 / FINAL,
            display=SimpleNamespace(say=print),
        )

    return session


@pytest.mark.parametrize(("seconds", "adds_trials"), [(605, False), (1200, True)])
def test_more_time_means_more_trials(rerun, seconds, adds_trials):
    policy = SearchPolicy(rerun(seconds), 100, extends=True)
    assert (policy.next_trial() is not None) == adds_trials


@pytest.mark.parametrize("seconds", range(605, 900, 35))
def test_no_stage_takes_the_time_that_the_last_final_model_had(rerun, seconds):
    session = rerun(seconds)
    policy, budget = SearchPolicy(session, 100, extends=True), session.budget
    spare = seconds - CHOOSING - FINAL
    assert budget.for_searching(policy.shared, policy.later, borrowing=1) < spare
    seeds = budget.confirm_seeds(session.journal.trials()[0], session.plan, session.devices)
    assert seeds == (3 if spare > 76 else 2 if spare > 53 else 0)  # 22 s a seed, and 8 besides


@pytest.mark.parametrize(("seconds", "stands"), [(300, True), (600.5, True), (700, False)])
def test_a_final_model_is_replaced_only_by_a_longer_one(rerun, seconds, stands):
    session = rerun(seconds)
    leader, final = session.journal.trials()
    assert (_final_trial(session, leader) == final) == stands
    session.images_a_second = None  # the same command measures nothing again
    assert _final_trial(session, leader) == session.journal.trials()[-1]


def test_a_new_winners_model_gets_as_long_as_the_one_that_it_replaces(rerun):
    session = rerun(500)
    leader, final = session.journal.trials()
    winner = replace(leader, number=7)
    assert _final_trial(session, winner).job.epochs == final.job.epochs


def test_a_verdict_from_fewer_seeds_outlives_another_time(rerun):
    session = rerun(610)
    plan, journal, [leader, _] = session.plan, session.journal, session.journal.trials()
    control = plan.space.params({"drop_type": "mask"})
    jobs = [
        plan.job(params).model_copy(update={"seed": seed, "test": True})
        for seed in (1, 2)
        for params in (leader.params, control)
    ]
    for stage, job in [("search", plan.job(control)), *(("confirm", job) for job in jobs)]:
        trial = journal.extend(journal.begin(stage, job), 1, [{"val_acc": 0.5}])
        journal.finish(trial, "completed")
    session.folder, session.run = SimpleNamespace(is_damaged=lambda _: False), print
    _, pair = confirm(session, leader)
    assert len(pair.plain) == len(pair.dropping) == 2
