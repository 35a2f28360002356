import io
import subprocess
import sys

import pytest
from rich.console import Console

from pipeline.options import Options
from pipeline.terminal.command import parse
from pipeline.terminal.tables import Leaderboard
from pipeline.uris import without_credentials
from tests.pipeline.harness import Workshop
from tests.pipeline.test_report import made_up
from vit.errors import InputError


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5H", 5400), ("2 min", 120)],
)
def test_durations(text, seconds):
    assert parse(Options, "search", ["--time", text]).time == seconds


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--time", "10"], "--time is '10', but it should be a duration with units"),
        (["--time", "0s"], "greater than 0"),
        (["--trials", "0"], "--trials is '0', but it should be greater than or equal to 1"),
        (["--final-epochs", "few"], "--final-epochs is 'few', but it should be a valid integer"),
    ],
)
def test_a_bad_flag_is_named_with_its_rule(flags, message):
    with pytest.raises(InputError, match=message):
        parse(Options, "search", flags)


def test_flags_win_over_a_config_file(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_bytes(
        b"\xef\xbb\xbfdata: Lines\r\nFinal-Epochs: 3\r\ntrials: 5\r\ntime: 2m\r\nlimit:\r\n"
    )
    options = parse(Options, "search", ["--config", str(config), "--trials", "7"])
    assert options == Options(data="lines", final_epochs=3, trials=7, time=120)
    config.write_text("data:")
    with pytest.raises(InputError, match="data has no value"):
        parse(Options, "search", ["--config", str(config)])
    config.write_text("trails: 5")
    with pytest.raises(InputError, match="Did you mean trials"):
        parse(Options, "search", ["--config", str(config)])


def test_a_dry_run_prints_the_plan_and_imports_neither_ray_nor_torch(tmp_path):
    shop = Workshop(tmp_path, environment={"PYTHONPROFILEIMPORTTIME": "1"})
    output = shop.run("--dry-run", "--epochs", 27)
    assert "after epoch 3 and 9" in output
    assert "none, mask, remove" in output
    assert "256 (16x)" in output
    imported = {line.split()[-1] for line in output.splitlines() if line.startswith("import time")}
    assert "numpy" in imported
    assert not imported & {"ray", "torch", "mlflow"}
    assert not shop.out.exists()


@pytest.mark.parametrize(("width", "shows"), [(200, "weight_decay"), (80, "keep"), (50, "depth")])
def test_the_leaderboard_fits_a_terminal_and_cuts_no_word_short(digits, tmp_path, width, shows):
    record, trials, _ = made_up(tmp_path, digits, 3)
    console = Console(width=width, file=io.StringIO())
    console.print(Leaderboard(record.plan, trials))
    text = console.file.getvalue()
    assert {shows, "val_acc", "completed", f"{trials[0].score:.2%}"} <= set(text.split())
    assert "…" not in text
    assert "dropout" in text  # as a column, or named below the table


def test_bad_input_is_one_message_with_status_2(tmp_path):
    output = Workshop(tmp_path, "patch_size: [2, 3]").run(status=2)
    assert output.endswith(
        "patch_size 3 does not divide images of 8x8. "
        "Use patch sizes from 1, 2, 4, 8, or change --image-size.\n"
    )


def test_the_package_lists_its_commands():
    assert b"pipeline.search" in subprocess.check_output([sys.executable, "-m", "pipeline"])


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://me:s3cret@db/x",
        "failed: 'https://me:s3c/ret@p@host/api' twice",
        "postgresql://db/x?user=me&password=s3cret",
    ],
)
def test_credentials_are_hidden(text):
    assert "s3c" not in without_credentials(text)
    assert without_credentials("sqlite:////home/me@work/mlflow.db").endswith("me@work/mlflow.db")
