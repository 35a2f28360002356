"""How --time is shared, on tables of made-up speeds."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.planning.budget import Budget, Timings
from pipeline.planning.devices import Devices
from pipeline.planning.limits import Limits
from pipeline.record.ledger import FinalRequest, Ledger, SearchLimit

TWO_CORES, GPU = Devices(gpu=False, count=2), Devices(gpu=True, lanes=8)
SLOW = Timings(trial=20, confirm_trial=22, final_epoch=14, test_split=1)
FAST = Timings(trial=0.2, confirm_trial=0.3, final_epoch=0.01, test_split=0)
# An earlier run had 600 s: 180 for choosing, and 410 for its final model.
EXTENDED = {
    "ledger": Ledger(seconds=180, searched=[SearchLimit(trials=None, seconds=600)]),
    "earlier": 180,
    "reserved": 410,
}


def budget(seconds, seeds=3, final_epochs=None, **state):
    limits = Limits(seconds=seconds, seeds=seeds, final_epochs=final_epochs)
    share = limits.choosing_share(0.3)
    state = {"ledger": Ledger(), "most_final_passes": 1_000} | state
    return Budget(limits=limits, choosing_share=share, **state)


def deadlines(budget, best, devices=TWO_CORES):
    return budget.search_deadlines(budget.training_seconds, best, devices)


@pytest.mark.parametrize(
    ("limits", "best", "to_begin"),
    [
        ({}, None, 0.15 * 1000 + 75 + 1),  # half of choosing, half of the overrun, and its start
        ({}, SLOW, 0.3 * 1000 - 66 + 75 + 1),  # three rounds of confirming will do
        ({}, FAST._replace(final_epoch=0.1), 1000 - 0.9 - 100 + 75 + 1),  # so will 1,000 epochs
        ({"final_epochs": 5}, SLOW, 1000 - 66 - 70 + 1),
        ({"final_epochs": 0, "seeds": 0}, SLOW, 1002 + 1),
    ],
)
def test_the_search_gets_its_share_and_what_later_stages_do_not_need(limits, best, to_begin):
    assert deadlines(budget(1005.5, **limits), best).to_begin == pytest.approx(to_begin)


def test_without_time_nothing_ends_early():
    endless = budget(None, elapsed=1e6)
    assert set(deadlines(endless, SLOW)) == {math.inf}
    assert endless.settled_seeds(0) == 3
    assert endless.search_limit(12) == SearchLimit(trials=12, seconds=None)


@pytest.mark.parametrize(
    ("left", "devices", "seeds"),
    [(138, TWO_CORES, 3), (137, TWO_CORES, 2), (93, TWO_CORES, 0), (40, GPU, 3), (24, GPU, 0)],
)
def test_confirming_takes_at_most_half_of_what_is_left(left, devices, seeds):
    assert budget(600, elapsed=600 - left).affordable_seeds(SLOW, devices) == seeds


@pytest.mark.parametrize(
    ("left", "timings", "final_epochs", "passes"),
    [
        (144.5, SLOW, None, 10),
        (144.5, SLOW, 4, 4),
        (144.5, FAST, None, 1000),
        (-30, SLOW, None, 20 / 14),  # never less than the winner had
    ],
)
def test_the_final_model_gets_what_is_left(left, timings, final_epochs, passes):
    now = budget(600, final_epochs=final_epochs, elapsed=600 - left)
    assert now.final_passes(timings, is_new_winner=True) == pytest.approx(passes)


@given(st.floats(30, 10_000), st.floats(0.01, 0.08), st.sampled_from([TWO_CORES, GPU]))
def test_all_stages_together_end_on_time(seconds, trial_share, devices):
    trial = trial_share * seconds
    best = Timings(trial, 1.1 * trial, final_epoch=trial / 3, test_split=trial / 30)
    start = budget(seconds)
    now = replace(start, elapsed=deadlines(start, best, devices).to_finish)
    rounds = math.ceil(2 * now.affordable_seeds(best, devices) / devices.count) / devices.lanes
    now = replace(now, elapsed=now.elapsed + 1 + rounds * best.confirm_trial)
    final = now.final_passes(best, True) * best.final_epoch
    assert now.elapsed + 1 + final + best.test_split + 2.5 == pytest.approx(seconds)


@pytest.mark.parametrize(("seconds", "adds_trials"), [(605, False), (1200, True)])
def test_more_time_means_more_trials(seconds, adds_trials):
    assert (deadlines(budget(seconds, **EXTENDED), SLOW).to_begin > SLOW.trial) == adds_trials


@pytest.mark.parametrize("seconds", range(605, 900, 35))
def test_no_stage_takes_the_time_that_the_last_final_model_had(seconds):
    extended, spare = budget(seconds, **EXTENDED), seconds - 180 - 410
    assert deadlines(extended, SLOW).to_finish < spare
    seeds = extended.affordable_seeds(SLOW, TWO_CORES)
    assert seeds == (3 if spare > 71 else 2 if spare > 49 else 0)  # 22 s a seed, and 5.5 besides


def test_only_a_new_winner_may_be_late_to_match_the_last_final_model():
    short = budget(500, **EXTENDED)
    assert short.final_passes(SLOW, is_new_winner=True) == 410 / 14
    assert short.final_passes(SLOW, is_new_winner=False) == (320 - 4.5) / 14


@pytest.mark.parametrize(
    ("trials", "seconds", "is_reached"), [(50, 600, True), (None, 601, False), (5, None, False)]
)
def test_a_search_goes_on_only_beyond_a_limit_that_it_has_reached(trials, seconds, is_reached):
    limit = SearchLimit(trials=trials, seconds=seconds)
    assert budget(seconds, **EXTENDED).has_reached(limit) == is_reached


def test_the_ledger_makes_the_same_command_decide_the_same():
    first, sized_for = budget(700), FinalRequest(winner=0, epochs=None, seconds=600)
    assert first.settled_seeds(4) is None and first.has_more_time_than(9, sized_for)
    ledger = first.ledger_keeping(9).replace(seeds=[first.seed_decision(4, granted=2)])
    again, longer = budget(700, ledger=ledger), budget(701, ledger=ledger)
    assert again.settled_seeds(4) == 2 and not again.has_more_time_than(9, sized_for)
    assert longer.settled_seeds(4) is None and longer.has_more_time_than(9, sized_for)
