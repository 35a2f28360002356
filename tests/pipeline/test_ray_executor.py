from pathlib import Path
from types import SimpleNamespace

from pipeline.executor.ray_executor import RayExecutor
from vit.engine.protocol import Assignment
from vit.params import Params
from vit.training.job import Job


def test_a_model_is_tested_on_as_many_threads_as_it_trained_on():
    """Or a large test split would take that many times its planned time."""
    engine = SimpleNamespace(evaluate=lambda assignment, threads: threads)
    executor = RayExecutor(None, None, Path(), None, print)
    executor._pool = SimpleNamespace(call=lambda work: work(engine))
    job = Job(params=Params(), epochs=1, task="classify", threads=3)
    assert executor.evaluate(Assignment(job, Path())) == 3
