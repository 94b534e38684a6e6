"""The reports, in a real browser."""

import json
import os
import shutil

import pytest
from helpers import cli, load
from playwright.sync_api import sync_playwright

from recsys.project.params_file import write_values

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=alert(1)>"


@pytest.fixture
def visit():
    if not shutil.which("chromium") and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def visit(path):
            requests, errors = [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: errors.append(message.text))
            page.goto(path.as_uri())
            assert (requests, errors) == ([path.as_uri()], [])
            assert page.locator("script, img").count() == 0
            assert page.evaluate("document.body.scrollWidth <= innerWidth")
            return page

        yield visit


def test_the_report_opens_with_the_verdict_and_keeps_titles_as_text(project, visit):
    path = project / "artifacts/data/data.titles.json"
    path.write_text(json.dumps([HOSTILE] * len(load(path))))
    write_values(project, {"index.name": "ivf"})
    for stage in ("index", "evaluate", "report"):
        cli("stage", stage)
    page = visit(project / "reports/report.html")
    assert page.locator("body > *").first.inner_text().startswith("The model")
    assert f"{load('reports/metrics.json')['test']['ndcg@10']:.4f}" in page.inner_text("#verdict")
    assert "simulated" in page.inner_text(".note")
    assert HOSTILE in page.inner_text("#examples") and page.title() == "recsys report"
    assert [chart.bounding_box()["height"] > 100 for chart in page.locator("svg").all()] == [
        True
    ] * 6


def test_the_sweep_report(project, visit):
    cli("sweep", "tail", "--trials", 4)
    page = visit(project / "reports/sweeps/tail/report.html")
    assert page.inner_text("h1").startswith("Trial")
    assert page.locator("svg").count() == 3
