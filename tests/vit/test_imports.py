import subprocess
import sys

from vit.tasks import TASK_NAMES


def test_what_the_driver_reads_loads_no_torch():
    specs = [f"vit.tasks.{name}.spec" for name in TASK_NAMES]
    modules = ", ".join([*specs, "vit.training.job", "vit.engine.protocol"])
    script = f"import sys, {modules}; print(*sys.modules)"  # in a new process: this one has torch
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "vit.tasks.classify.spec" in loaded
    assert "torch" not in loaded
