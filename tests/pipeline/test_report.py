"""report.html, from a real search and from made-up ones, and as Chromium shows it."""

import csv
import json
import random
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

import numpy as np
import pytest
from safetensors.numpy import save_file

from pipeline.analysis.importance import importances
from pipeline.analysis.report import write_report
from pipeline.analysis.search_charts import _cost_axis, pareto_front
from pipeline.analysis.search_view import SearchView
from pipeline.record.folder import Folder
from pipeline.record.record import Record
from pipeline.record.results import write_best
from pipeline.record.summary import Summary
from pipeline.record.trial import Origin, Trial
from tests.pipeline.harness import Workshop
from tests.pipeline.plans import plan_for
from vit.stress_sets import STRESS_SETS
from vit.training.job import Epoch

HOSTILE = ("</script><script>hacked=1</script>", '"><img src=x onerror=hacked=1>', "{{ 7*7 }} &lt;")
MANY = tuple(f"class {number}" for number in range(1000))


@contextmanager
def chromium(width=2200, height=1100, **device):
    """A page that keeps its errors, and what it has asked a server for."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": width, "height": height}, **device)
        page.errors, page.asked = [], []
        page.on("pageerror", lambda error: page.errors.append(error))
        page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
        page.on("request", lambda sent: sent.url.startswith("http") and page.asked.append(sent.url))
        yield page


@pytest.fixture
def page():
    with chromium() as page:
        yield page


def show(page, report):
    """Opens the report, waits for every chart, and returns the names of its sections."""
    page.goto(report.as_uri())
    page.locator(".chart:visible:empty").first.wait_for(state="detached")
    assert page.errors == page.asked == []
    return page.eval_on_selector_all("section", "all => all.map(each => each.id)")


def made_up(path, digits, count, shape=(8, 8, 1), classes=None, **flags):
    """A finished search in which depth alone matters, and two trials in three are pruned."""
    rng, draws = np.random.default_rng(0), random.Random(0)
    images = rng.integers(256, size=(16, *shape), dtype=np.uint8)
    classes = digits.classes if classes is None else classes
    data = replace(digits, images=images, classes=classes, train=np.arange(1000) % 16)
    plan = plan_for(data, space="full", epochs=27, **flags)
    folder, trials = Folder(path), []
    record = Record.create(folder, plan, data, None)
    for number in range(count):
        values = {name: each.draw(draws) for name, each in plan.space.dimensions.items()}
        job = plan.job(plan.space.params(values))
        epochs = plan.rungs_of(job)[number % 3 - 1] if number % 3 else job.epochs
        top = 0.5 + job.params.depth / 25 + rng.normal(0, 0.02)
        scores = [round(top * (epoch / job.epochs) ** 0.2, 5) for epoch in range(1, epochs + 1)]
        names = [f"{name}_acc" for name in ("val", "bal", "robust", "stress", *STRESS_SETS)]
        history = [
            Epoch(dict.fromkeys(names, score) | {"val_mse": 1 - score}, images=1000, seconds=1)
            for score in scores
        ]
        trials.append(
            Trial(
                stage="search", number=number, uid=f"{number:032}", job=job,
                origin=Origin(code=""), started=datetime.now(), history=tuple(history),
                outcome="pruned" if number % 3 else "completed",
            )
        )  # fmt: skip
    best = max(trials, key=lambda trial: trial.sort_key)
    folder.of(best).mkdir(parents=True)
    rows, columns = (rng.normal(size=(side, 8)) for side in best.params.grid(shape))
    save_file({"positions.rows": rows, "positions.columns": columns}, folder.model_of(best))
    evaluation = dict.fromkeys(("clean", "noisy", "cleaned"), images)
    if classes:
        labels = np.arange(3000) % len(classes)
        evaluation = {
            "labels": labels,
            "predictions": np.roll(labels, 1),
            "confidence": rng.random(3000),
        }
        evaluation |= {"worst": np.arange(16), "worst_images": images}
    save_file(evaluation, folder.of(best) / "evaluation.safetensors")
    names = [f"{HOSTILE[1]}/{place}.jpg" for place in range(3000)]
    record.write_test_names(best, replace(data, names=names, test=np.arange(3000)))
    summary = Summary(best=write_best(folder, best, [best], best), data=plan.data, verdict=None)
    return record, trials, summary


def report_of(record, trials, summary):
    write_report(record, trials, summary, record.folder.report)
    return record.folder.report


def test_a_real_searchs_report_answers_first_and_has_every_part(finished, page):
    assert show(page, finished.out / "report.html") == [
        "best", "verdict", "leaderboard", "curves", "settings", "fronts", "robustness", "classes",
        "mistakes", "patches", "positions",
    ]  # fmt: skip
    summary, best = finished.summary, max(finished.trials("search"), key=lambda t: t.sort_key)
    sentences = [*summary["standing"]["sentences"], summary["verdict"]["sentence"]]
    assert page.locator(".sentence").all_inner_texts() == sentences
    assert page.inner_text(".tile b") == f"{summary['best']['test_acc']:.2%}"
    assert page.inner_text(".trials td") == f"t{best.number:02}"
    assert "Too few trials to tell" in page.inner_text("#settings")
    right = sum(int(count or 0) for count in page.locator("td.right").all_inner_texts())
    assert right / summary["data"]["test"] == pytest.approx(summary["best"]["test_acc"])
    page.locator(".tabs label").last.click()
    page.locator(".panel").last.locator(".plot-container").first.wait_for()
    assert page.locator(".panel").first.is_hidden()


def test_every_mistake_is_listed_by_name_under_its_pair(finished, page):
    show(page, finished.out / "report.html")
    listed = {
        (name, *pair.locator("b").all_inner_texts())
        for pair in page.locator(".pairs details").all()
        for name in pair.locator("li").all_text_contents()
    }
    rows = csv.reader((finished.out / "predictions.csv").read_text().splitlines()[1:])
    assert listed == {(path, label, other) for path, label, other, _ in rows if label != other}
    named = page.locator("#mistakes figure .file").all_inner_texts()
    assert len(named) == 16 and set(named) <= {name for name, *_ in listed}


def test_on_a_phone_the_models_score_comes_first(finished):
    with chromium(390, 844) as page:
        show(page, finished.out / "report.html")
        score, verdict = (
            page.locator(each).first.bounding_box() for each in (".tile b", "#verdict")
        )
        assert score["y"] + score["height"] < min(844, verdict["y"])
        assert "Test accuracy" not in page.inner_text("#verdict")


def test_on_a_phone_long_names_are_whole_and_a_swipe_scrolls(tmp_path, digits):
    classes = [
        f"Corn_(maize)___{name}" for name in ("Common_rust", "Northern_Leaf_Blight", "healthy")
    ]
    with chromium(390, 844, has_touch=True, is_mobile=True) as page:
        show(page, report_of(*made_up(tmp_path, digits, 12, classes=classes)))
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        names = page.locator("th[scope=row] span, #mistakes figcaption div")
        assert names.evaluate_all("all => all.every(x => x.scrollWidth <= x.clientWidth)")
        parallel = page.locator(".parallel").first
        labels = [each.bounding_box() for each in parallel.locator(".xtick text").all()]
        assert all(a["x"] + a["width"] < b["x"] for a, b in pairwise(labels)) and len(labels) > 8

        chart = page.locator("#curves .chart").first
        chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
        where = "chart => [scrollY, chart._fullLayout.yaxis.range]"
        top, scale = chart.evaluate(where)
        touch = page.context.new_cdp_session(page)
        for kind, y in [
            ("Start", 480),
            *(("Move", y) for y in range(460, 300, -20)),
            ("End", None),
        ]:
            points = [{"x": 200 + y % 100, "y": y}] if y else []
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        page.wait_for_function(f"scrollY > {top} + 50", timeout=5000)
        assert chart.evaluate(where)[1] == scale


@pytest.mark.parametrize("costs", [(9_847_000, 9_847_000), (9_847_010, 9_847_330), (1e6, 2e6)])
def test_a_cost_axis_has_no_two_ticks_alike(costs):
    axis = _cost_axis("FLOPs", costs)
    digits = int(axis["tickformat"].strip(".~s"))
    assert len({f"{tick:.{digits}g}" for tick in axis["tickvals"]}) == len(axis["tickvals"])


def test_the_command_reads_a_running_search_without_torch_ray_or_mlflow(finished, tmp_path):
    folder = Folder(shutil.copytree(finished.out, tmp_path / "copy"))
    folder.summary.unlink()
    journal = folder.journal.read_bytes()
    folder.journal.write_bytes(cut := journal[: journal.index(b"epoch/2")])  # in mid-line
    with folder.locked():
        command = [sys.executable, "-X", "importtime", "-m", "pipeline.report", folder.path]
        ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ran.stdout == f"{folder.report}\n"
    assert not re.search(r"\| +(torch|ray|mlflow|plotly.graph_objs)$", ran.stderr, re.MULTILINE)
    assert folder.journal.read_bytes() == cut
    for words in ("no verdict yet", "The best so far", r"\d unfinished"):
        assert re.search(words, folder.report.read_text())


def test_the_command_refuses_another_folder(tmp_path):
    assert "not a search's folder" in Workshop(tmp_path).run(".", command="report", status=2)


def test_names_stay_text(tmp_path, digits, page):
    named = replace(digits, name=HOSTILE[0])
    record, trials, summary = made_up(tmp_path / HOSTILE[1], named, 4, classes=HOSTILE)
    trials[1] = replace(trials[1], outcome="failed", reason=HOSTILE[0] + "<a href='x'>link</a>")
    show(page, report_of(record, trials, summary))
    assert page.inner_text("h1") == HOSTILE[0]
    assert page.locator("th[scope=row]").all_inner_texts() == list(HOSTILE)
    page.locator("#curves .chart").first.evaluate(
        """chart => Plotly.Fx.hover(chart, [
            {curveNumber: chart.data.findIndex(trace => trace.name == "failed"), pointNumber: 0}
        ])"""
    )
    assert trials[1].reason in page.text_content(".hovertext")
    assert page.locator("a, img[src=x]").count() == 0
    assert page.evaluate("window.hacked") is None


@pytest.mark.parametrize(
    ("count", "case", "wanted", "unwanted"),
    [
        (1, {"shape": (16, 48, 3)}, "positions", "settings"),
        (5, {"shape": (224, 224, 3), "classes": MANY}, "mistakes", "denoised"),
        (9, {"classes": (), "task": "denoise", "equal": "compute"}, "denoised", "robustness"),
        (9, {"objective": "robust"}, "robustness", "denoised"),
    ],
)  # fmt: skip
def test_other_kinds_of_search(tmp_path, digits, page, count, case, wanted, unwanted):
    record, trials, summary = made_up(tmp_path, digits, count, **case)
    sections = show(page, report_of(record, trials, summary))
    assert wanted in sections and unwanted not in sections
    assert page.inner_text(".trials th:nth-child(2)") == record.plan.metric.name
    assert page.inner_text(".trials td") == f"t{summary.best.trial:02}"
    assert record.folder.report.stat().st_size < 1e7


def test_a_search_with_no_scores_or_files_yet(tmp_path, digits):
    record, [trial], summary = made_up(tmp_path, digits, 1)
    folder = record.folder
    folder.samples.write_bytes(b"damaged")
    shutil.rmtree(folder.of(trial))
    for trials, result, words in [
        ([], None, "No trial has begun"),
        ([replace(trial, history=(), outcome="running")], None, "1 unfinished"),
        ([trial], summary, "The final model"),
    ]:
        assert words in report_of(record, trials, result).read_text()


def test_a_thousand_trials_open_and_show_what_mattered(tmp_path, digits, page):
    report = report_of(*made_up(tmp_path, digits, 1000))
    page.goto(report.as_uri())
    assert page.locator(".trials tbody tr").count() == 1000
    assert page.inner_text(".bars span") == "depth"
    charts = map(json.loads, page.locator("figure script").all_text_contents())
    assert max(len(chart["data"]) for chart in charts) < 12


@pytest.mark.parametrize("equal", ["epochs", "compute"])
def test_a_rung_holds_scores_from_one_share_of_the_schedule(tmp_path, digits, equal):
    record, trials, _ = made_up(tmp_path, digits, 9, equal=equal)
    rungs = SearchView(record.plan, trials, None).rungs
    assert [len(rung.trials) for rung in rungs] == [9, 6, 3]
    for rung, part in zip(rungs, (9, 3, 1), strict=True):
        assert rung.scores == [t.signed_score_at(t.job.epochs // part) for t in rung.trials]


def test_importance_finds_a_cause_and_rarely_invents_one():
    rng, found, invented = np.random.default_rng(0), 0, 0
    for _ in range(200):
        depth, kind = rng.integers(2, 9, 30), rng.choice(["none", "mask", "remove"], 30)
        settings = {
            "depth": depth.tolist(),
            "follower": (depth + rng.normal(0, 2, 30)).tolist(),  # a sampler ties settings together
            "drop_type": kind.tolist(),
            "drop_prob": [None if each == "none" else rng.random() for each in kind],
        }
        noise = rng.normal(size=30)
        found += [e.name for e in importances(settings, depth + noise) if e.is_clear] == ["depth"]
        invented += any(each.is_clear for each in importances(settings, noise))
    assert found > 170 and invented <= 16
    assert importances({name: values[:10] for name, values in settings.items()}, noise[:10]) == []
    assert not any(each.share for each in importances(settings, [0.5] * 30))


def test_the_pareto_front():
    assert pareto_front([(1, 1), (3, 1), (2, 2), (2, 1), (1, 3), (0, 3)]) == [1, 2, 4]
