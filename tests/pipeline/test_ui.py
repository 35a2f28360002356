"""`python -m pipeline.ui`, and MLflow's pages as Chromium shows them."""

import json
import re
import signal
import socket
from urllib.parse import urlsplit

import pytest
from mlflow import MlflowClient

from pipeline import ui
from pipeline.record.opening import open_record
from pipeline.tracking.layout import own_tags
from pipeline.tracking.server import free_port
from tests.pipeline.harness import Workshop, descendants, is_alive, output_of, wait_for
from tests.pipeline.test_report import HOSTILE, chromium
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


def test_the_link_lands_on_a_sorted_leaderboard_and_compare_opens_on_the_objective(finished, link):
    with chromium() as page:
        page.goto(link)
        page.get_by_text(finished.summary["verdict"]["sentence"]).wait_for(timeout=60_000)
        to_report = page.get_by_role("link", name="Report").get_attribute("href")
        cells = page.locator('.ag-cell[col-id*="val_acc"]')
        cells.first.wait_for()
        placed = cells.evaluate_all(
            "all => all.map(c => [c.getBoundingClientRect().y, c.innerText])"
        )
        scores = [float(text) for _, text in sorted(placed)]
        assert scores == sorted((t.score for t in finished.trials() if t.score), reverse=True)
        headers = page.locator(".ag-header-cell").all_inner_texts()
        assert {"stress_acc", "depth", "drop_type", "outcome"} <= {each.strip() for each in headers}

        page.locator(".ag-header-select-all:visible input").click()
        page.get_by_role("button", name="Compare").click()
        assert page.locator("[class*=selection-item-content]").last.inner_text() == "val_acc"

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
    server = link.partition("/#")[0]
    client = MlflowClient(server)
    newer = client.create_experiment("\x1b[2Jnewer", tags={"search_id": "abc"})
    try:
        ui.ui(ui.Options(tracking_uri=server.replace("://", "://me:secret@")))
    finally:
        client.delete_experiment(newer)
    first, second = capsys.readouterr().out.splitlines()
    assert re.fullmatch(rf"\[2Jnewer +{server}/#/experiments/{newer}/runs\S+", first)
    assert second.split()[-1] == link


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
    state = json.loads(
        json.loads(tags(task="denoise")["mlflow.sharedViewState.leaderboard"])["state"]
    )
    assert (state["orderByKey"], state["orderByAsc"]) == ("metrics.`val_mse`", True)
