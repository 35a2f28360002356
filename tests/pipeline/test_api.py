"""docs/python.md, as a notebook runs it."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

from pipeline.errors import Interrupted
from pipeline.search import Options, search
from pipeline.system.signals import Signals
from pipeline.version import release
from tests.pipeline.harness import arrows
from vit.data import load
from vit.errors import InputError

PAGE = Path(__file__).parents[2] / "docs/python.md"
TINY = {"dim": 16, "depth": range(1, 3), "patch_size": 16, "lr": {"low": 1e-3, "high": 1e-2}}


def test_the_manuals_session_runs_in_a_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for name, count in (("photos", 120), ("next-month", 160)):
        arrows(tmp_path / name, count)
    session = PAGE.read_text().partition("\n## ")[0]
    quick = f"space={TINY}, trials=2, epochs=8, confirm=0, final_epochs=0, quiet=True"
    cells = re.findall(r"```python\n(.*?)```", session.replace('time="10m"', quick), re.S)
    cells.append(
        "import json; print(json.dumps([len(result.trials), model.classes, evaluation.seen, "
        "evaluation.images, str(result.folder)]))"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    *printed, shown = notebook.cells[0].outputs
    assert not printed, printed
    assert "Test accuracy: " in shown.data["text/plain"]
    trials, classes, seen, new, folder = json.loads(notebook.cells[-1].outputs[0].text)
    assert (trials, classes, seen, new) == (2, ["left", "right"], 96, 64)
    assert Path(folder).parent == tmp_path / "runs"


def test_a_second_interrupt_spares_a_notebooks_kernel(monkeypatch):
    monkeypatch.setattr(sys, "ps1", "In: ", raising=False)
    with pytest.raises(Interrupted), Signals() as signals, signals.deferred():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)


def test_a_dict_is_a_space_and_loaded_data_keeps_its_splits(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = load(arrows(Path("photos")), image_size=16, limit=30)
    assert search(data, space=TINY, time="2m", dry_run=True) is None
    printed = capsys.readouterr().out
    assert "16x16 grey images; 30 to train" in printed and "0.001 to 0.01" in printed
    assert search(Options(data=Path("photos"), space="scratch"), dry_run=True, quiet=True) is None
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"time": "soon"}, "time is 'soon', but it should be a duration"),
        ({"trails": 3}, "trails is not an option. Did you mean trials"),
        ({"space": {"depth": [0]}}, "The space: depth is '0', but"),
        ({"space": {}}, "The space is empty"),
        ({"limit": 5}, "Give limit to vit.data.load"),
        ({"task": "regress"}, "loaded for classify"),
    ],
)
def test_a_bad_keyword_is_named_with_its_rule(digits, flags, message):
    with pytest.raises(InputError, match=message):
        search(digits, dry_run=True, **flags)


def test_arrays_name_their_own_folder(tmp_path, monkeypatch, capsys, digits):
    monkeypatch.chdir(tmp_path)
    for labels in (digits.labels, digits.labels % 2, np.array(digits.labels)):
        search((digits.images, labels), dry_run=True)
    first, other, again = re.findall(r"Search in (runs/arrays-\S+)", capsys.readouterr().out)
    assert first == again != other


def test_the_console_script():
    def run(*words):
        command = [Path(sys.executable).with_name("vit-search"), *words]
        ran = subprocess.run(command, capture_output=True, text=True)
        return ran.returncode, ran.stdout + ran.stderr

    if release() == "source":
        pytest.skip("needs the package to be installed")
    assert run("--version") == (0, f"vit-search {release()}\n")
    assert run("export", "--help")[1].startswith("usage: vit-search export")
    assert run("serch") == (2, "error: serch is not a command. Did you mean search?\n")
    assert run("predict", "absent", "a.png")[0] == 2
