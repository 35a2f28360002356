import asyncio

import pytest

from vit.engine.protocol import Assignment
from vit.params import Params
from vit.training.backend import Backend
from vit.training.job import Job


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.gpu)], ids=["cpu", "gpu"])
def backend(request):
    return Backend.best(request.param)


@pytest.fixture
def small():
    """It learns the digits in a few epochs."""
    return Params(dim=32, depth=2, patch_size=4, batch_size=32, augment="none")


@pytest.fixture
def run_trial(small):
    """Trains a trial to its end, and gives the scores of each epoch."""

    def run(engine, folder, home=None, **settings):
        job = Job(**{"params": small, "epochs": 6, "task": "classify"} | settings)
        assignment = Assignment(job, folder, home)
        progress = asyncio.run(engine.advance(assignment, 0, job.epochs, 60))
        return [epoch.scores for epoch in progress.epochs]

    return run
