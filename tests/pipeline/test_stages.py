"""What the last stages decide, on a made-up record and with no training."""

import time
from dataclasses import replace

import pytest

from pipeline.planning import probing
from pipeline.planning.budget import Budget
from pipeline.planning.devices import Devices
from pipeline.planning.limits import Limits
from pipeline.planning.scratch import Scratch
from pipeline.record.folder import Folder
from pipeline.record.journal import open_journal
from pipeline.record.ledger import FinalRequest, Ledger
from pipeline.stages.confirm import confirm
from pipeline.stages.final import final_against_probe, final_trial, final_without_search
from pipeline.stages.session import Session, Stopwatch
from pipeline.terminal.display import Display
from tests.pipeline.plans import plan_for, scored

CHOOSING, FINAL = 180, 410  # seconds, of the 600 that the first run had


class Idle:
    """An executor that can only be timed, and counts how often."""

    def __init__(self, images_a_second):
        self.images_a_second, self.timings = images_a_second, 0

    def devices(self):
        return Devices(gpu=False, count=2)

    def throughput(self, job, seconds):
        self.timings += 1
        return self.images_a_second


@pytest.fixture
def rerun(digits, tmp_path):
    plan, journal = plan_for(digits), open_journal(tmp_path / "study.log", writable=True)
    request, scores = FinalRequest(winner=0, epochs=None, seconds=600), [0.9] * plan.epochs
    for stage, seconds, final in (("search", 20, None), ("final", FINAL, request)):
        trial = journal.begin(stage, plan.first_job.replace(refit=bool(final)), final)
        scored(journal, trial, scores, "completed", images=2_000, seconds=seconds)
    journal.write_ledger(Ledger(seconds=CHOOSING))

    def session(seconds):
        budget = Budget.at_launch(
            Limits(seconds=seconds), Scratch(), journal.ledger, journal.trials("final")
        )
        stopwatch, display = Stopwatch(budget, time.monotonic(), journal), Display()
        display.follow(plan, journal, lambda: seconds)
        executor = Idle(plan.epochs * plan.refit_size / FINAL)
        return Session(plan, Folder(tmp_path), journal, executor, stopwatch, display)

    return session


@pytest.mark.parametrize(("seconds", "stands"), [(300, True), (600.5, True), (700, False)])
def test_a_final_model_is_replaced_only_by_a_longer_one(rerun, seconds, stands):
    session, again = rerun(seconds), rerun(seconds)
    best, final = session.journal.trials()
    assert (final_trial(session, best) == final) == stands
    assert final_trial(again, best) == session.journal.trials()[-1]
    assert again.executor.timings == 0


def test_a_new_winners_model_gets_as_long_as_the_one_that_it_replaces(rerun):
    session = rerun(500)
    best, final = session.journal.trials()
    assert final_trial(session, replace(best, number=7)).job.epochs == final.job.epochs


def test_a_verdict_from_fewer_seeds_outlives_another_time(rerun, monkeypatch):
    session = rerun(610)
    plan, journal, [best, _] = session.plan, session.journal, session.journal.trials()
    control = plan.space.params({"drop_type": "mask"})
    jobs = [
        plan.job(params).replace(seed=seed, test=True)
        for seed in (1, 2)
        for params in (best.params, control)
    ]
    for stage, job in [("search", plan.job(control)), *(("confirm", job) for job in jobs)]:
        scored(journal, journal.begin(stage, job), [0.5], "completed")
    monkeypatch.setattr(Folder, "is_damaged", lambda *_: False)
    _, pair = confirm(session, best)
    assert len(pair.plain) == len(pair.dropping) == 2


@pytest.mark.parametrize(("longer_score", "probe_wins"), [(0.94, True), (0.96, False)])
def test_fine_tuning_that_lost_to_a_probe_is_judged_again_at_full_length(
    rerun, monkeypatch, longer_score, probe_wins
):
    session = rerun(600)
    journal, job, [tuned, _] = session.journal, session.plan.first_job, session.journal.trials()
    probe = scored(journal, journal.begin("probe", job), [0.95], "completed")
    models = []
    for winner, refit in ((tuned, False), (probe, True)):
        request = session.budget.final_request(winner.number)
        model = journal.begin("final", job.replace(refit=refit), request)
        model = scored(journal, model, [longer_score], "completed")
        models.append(journal.add_test_scores(model, {"test_acc": 0.9}))
    monkeypatch.setattr(Folder, "is_damaged", lambda *_: False)
    longer, refitted = models
    expected = (probe, refitted) if probe_wins else (longer, longer)
    assert final_against_probe(session, tuned, probe) == expected


def test_a_time_that_had_no_room_for_fine_tuning_has_none_when_it_is_given_again(
    rerun, monkeypatch
):
    session, again, asked = rerun(700), rerun(700), []
    probe = session.journal.trials()[0]
    monkeypatch.setattr("pipeline.stages.final._sole_tuning", lambda *_: asked.append(True))
    monkeypatch.setattr("pipeline.stages.final.final", lambda _, winner: winner)
    assert final_without_search(session, probe) == final_without_search(again, probe)
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("seconds", "images", "stands"), [(600, 900, True), (900, 500, True), (900, 900, False)]
)
def test_more_time_lets_a_winning_probe_read_more(rerun, monkeypatch, seconds, images, stands):
    session = rerun(seconds)
    journal, job = session.journal, session.plan.first_job.replace(refit=True, epoch_size=500)
    probe = scored(journal, journal.begin("probe", job), [0.9], "completed")
    request = FinalRequest(winner=probe.number, epochs=None, seconds=600)
    last = scored(journal, journal.begin("final", job, request), [0.9], "completed")
    affordable = job.replace(epoch_size=images)
    monkeypatch.setattr("pipeline.stages.final.refit_job", lambda *_: affordable)
    assert ((model := final_trial(session, probe)) == last) == stands
    assert final_trial(rerun(seconds), probe) == model


def test_fine_tuning_is_planned_from_the_largest_probe_though_a_scout_won(rerun, monkeypatch):
    session, asked = rerun(700), []
    journal, job = session.journal, session.plan.first_job
    scout, whole = (
        scored(journal, journal.begin("probe", job), [score], "completed", images=images)
        for score, images in ((0.9, 500), (0.8, 1_000))
    )
    monkeypatch.setattr(Folder, "is_damaged", lambda *_: False)
    monkeypatch.setattr(probing, "sole_tuning", lambda plan, budget, probe: asked.append(probe))
    monkeypatch.setattr("pipeline.stages.final.final", lambda _, winner: winner)
    final_without_search(session, scout)
    assert asked == [whole]
