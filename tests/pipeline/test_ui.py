"""`python -m pipeline.ui`, and MLflow's pages as Chromium shows them."""

import json
import re
import shutil
import signal
import socket
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from mlflow import MlflowClient

from pipeline import ui
from pipeline.record.opening import open_record
from pipeline.tracking.layout import VIEW, VIEW_TAG, own_tags, shared_link
from pipeline.tracking.runs import Runs
from pipeline.tracking.server import free_port
from pipeline.uris import sqlite_uri
from tests.pipeline.harness import (
    Workshop,
    descendants,
    is_alive,
    output_of,
    stored_project,
    wait_for,
)
from tests.pipeline.test_report import HOSTILE, chromium
from tests.pipeline.test_stores import ui_link
from vit.errors import InputError


@pytest.fixture(scope="module")
def link(finished, tmp_path_factory):
    """From a server that was started away from its store. SIGTERM must end all of it."""
    process = Workshop(tmp_path_factory.mktemp("elsewhere")).start(finished.out, command="ui")
    try:
        line = process.stdout.readline()
        assert "http://127.0.0.1:" in line
        children = descendants(process)
        listening = [c for each in children for c in each.net_connections() if c.status == "LISTEN"]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        yield line.split()[-1]
    finally:
        process.send_signal(signal.SIGTERM)
        output_of(process, 143)
    wait_for(lambda: not any(map(is_alive, children)), seconds=5)


def column(page, name):
    """From the top down."""
    cells = page.locator(f'.ag-cell[col-id*="{name}"]')
    cells.first.wait_for(timeout=60_000)
    placed = cells.evaluate_all("all => all.map(c => [c.getBoundingClientRect().y, c.innerText])")
    return [text.strip().rpartition("\n")[2] for _, text in sorted(placed)]  # after a name's colour


def test_the_winner_comes_first_and_the_table_outlasts_a_reload_and_a_visit(finished, link):
    best, trials = finished.summary["best"], finished.trials()
    with chromium(1366, 768) as page:
        page.goto(link)
        names, scores = column(page, "Run Name"), column(page, "val_acc")
        assert (
            [name for name in names if "★" in name]
            == names[:1]
            == [f"★ {trials[best['trial']].name}"]
        )
        first_line = page.get_by_text(f"Final test accuracy {best['test_acc']:.2%}")
        assert first_line.inner_text().startswith(f"Trial {best['trial']} won.")
        page.get_by_role("link", name="Model", exact=True).click(trial=True)  # nothing covers it

        page.reload()
        assert column(page, "val_acc") == scores
        page.get_by_role("link", name=names[1]).click()
        page.get_by_text("About this run").wait_for()
        page.go_back()
        assert column(page, "val_acc") == scores

        page.goto(link.partition("?")[0] + "#/experiments")
        row = page.get_by_role("row").filter(has_text="won.")
        assert "**" not in row.inner_text()
        row.get_by_role("link").first.click()
        assert column(page, "val_acc") == scores

        experiment, model = finished.summary["tracking"]["experiment_id"], best["model_uri"][8:]
        page.goto(f"{link.partition('?')[0]}#/experiments/{experiment}/models/{model}")
        for text in ("test_acc", "attn_dropout"):
            page.get_by_text(text, exact=True).wait_for()


def test_several_searches_share_a_table_and_a_tie_has_one_winner(finished, tmp_path):
    """The first two share an experiment, and the second is not asked for."""
    store, folders = sqlite_uri(tmp_path / "mlflow.db"), []
    for number, experiment in enumerate(["team", "team", None]):
        copy = open_record(shutil.copytree(finished.out, tmp_path / f"{number}{' long name' * 8}"))
        copy.plan = copy.plan.replace(id=f"abc{number}")
        copy.write_plan()
        runs, trials = Runs(store, experiment, copy.folder, copy.plan), copy.trials()
        tied = [replace(trial, history=trials[0].history[:1]) for trial in trials]
        for trial in tied:
            runs.write(trial)
        runs.announce(copy.summary(), tied)
        folders.append(copy.folder.path)
    flags = folders[0], folders[2], "--tracking-uri", store
    with ui_link(tmp_path, *flags) as printed, chromium(1366, 768) as page:
        page.goto(printed.split()[-1])
        page.reload()
        assert ["★" in name for name in column(page, "Run Name")[:4]] == [True, True, False, False]
        assert len(set(column(page, "Experiment Name")[:2])) == 2


def test_any_server_gets_the_same_table_and_compare_leads_to_the_curves(finished, link):
    server, experiment = link.partition("/?")[0], finished.summary["tracking"]["experiment_id"]
    with chromium() as page:
        page.goto(shared_link(server, experiment, VIEW))
        assert column(page, "rank") == [str(rank) for rank in range(1, 15)]
        to_report = page.get_by_role("link", name="Report").get_attribute("href")
        headers = page.locator(".ag-header-cell").all_inner_texts()
        assert {"stress_acc", "depth", "drop_type", "outcome"} <= {each.strip() for each in headers}

        page.locator(".ag-header-select-all:visible input").click()
        page.get_by_role("button", name="Compare").click()
        assert page.locator("[class*=selection-item-content]").last.inner_text() == "val_acc"
        page.get_by_role("link", name="drop_rate", exact=True).click()
        page.wait_for_url("**/metric?*")
        page.locator(".js-plotly-plot").wait_for()

        page.goto(link.partition("#")[0] + to_report)
        report = page.frame_locator("iframe")
        assert (
            report.locator("#verdict .sentence").inner_text()
            == finished.summary["verdict"]["sentence"]
        )
        report.locator("#curves").scroll_into_view_if_needed()
        report.locator(".plot-container").first.wait_for(state="attached")
        assert {urlsplit(url).hostname for url in page.asked} == {"127.0.0.1"}


def test_a_served_store_gets_links_without_credentials_newest_first(finished, link, capsys):
    server = link.partition("/?")[0]
    client = MlflowClient(server)
    newer = client.create_experiment("\x1b[2Jnewer", tags={"search_id": "abc"})
    try:
        ui.ui(ui.Options(tracking_uri=server.replace("://", "://me:secret@")))
    finally:
        client.delete_experiment(newer)
    first, second = capsys.readouterr().out.splitlines()
    assert re.fullmatch(rf"\[2Jnewer +{server}/#/experiments/{newer}/runs\S+", first)
    assert second.split()[-1] == shared_link(
        server, finished.summary["tracking"]["experiment_id"], VIEW
    )


def test_searches_in_different_stores_are_told_how_to_meet(finished, tmp_path):
    other = stored_project("format_1_interrupted", tmp_path / "project")
    with pytest.raises(InputError, match="different MLflow stores"):
        ui.ui(ui.Options(searches=[finished.out, other.out]))


def test_no_store_is_made_by_looking_for_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="no MLflow store"):
        ui.ui(ui.Options())
    assert not any(tmp_path.iterdir())


def test_a_busy_port_is_avoided_or_refused(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr("pipeline.tracking.server.USUAL_PORT", port := busy.getsockname()[1])
        assert free_port(None) != port
        with pytest.raises(InputError, match="not free"):
            free_port(port)


def test_a_denoiser_sorts_upwards_and_no_name_reaches_the_markdown(finished):
    record = open_record(finished.out)
    plan, summary = record.plan, record.summary()

    def tags(**facts):
        data = plan.data.replace(**facts)
        changed = (each.replace(data=data) for each in (plan, summary))
        return own_tags(*changed)

    assert tags(name="[link](x) " + HOSTILE[1], classes=HOSTILE) == tags()
    denoiser = plan.replace(data=plan.data.replace(task="denoise"))
    state = json.loads(json.loads(own_tags(denoiser, None)[VIEW_TAG + VIEW])["state"])
    assert (state["orderByKey"], state["orderByAsc"]) == ("metrics.`val_mse`", True)
