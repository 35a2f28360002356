"""Plans and trials for tests that train nothing."""

from pipeline.options import Options
from pipeline.planning.devices import Devices
from pipeline.planning.planner import Problem, Throughput, make_plan
from pipeline.record.plan import DataFacts
from search_spaces import read_space
from vit.training.job import Epoch


def plan_for(data, gpu=False, devices=1, affordable=None, **flags):
    """`affordable` is how many images one device can train on, in all of the time."""
    options = Options(**flags)
    problem = Problem(options, DataFacts.of(data, options.task), read_space(options.space))
    throughput = Throughput(affordable, seconds=1) if affordable else None
    return make_plan(problem, Devices(gpu=gpu, count=devices), throughput)


def scored(journal, trial, scores, outcome=None, images=1_000, seconds=1, **more):
    epochs = [Epoch({"val_acc": score} | more, images, seconds) for score in scores]
    trial = journal.extend(trial, 1, epochs)
    return journal.finish(trial, outcome) if outcome else trial
