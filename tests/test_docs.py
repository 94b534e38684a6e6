import re
import runpy
import sys

from helpers import QUICK, ROOT, cli, config_of, load, run, shop_log, table, write_rows
from ruamel.yaml import YAML

from recsys import Retriever


def test_the_params_reference_is_up_to_date():
    writer = runpy.run_path(str(ROOT / "docs/write_params.py"))
    assert writer["page"]() == writer["PAGE"].read_text(), "Run python docs/write_params.py"
    assert "| None |" not in writer["page"]()


def example(page):
    """Run the page's Python, and return its variables."""
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    exec(code, variables := {})
    return variables


def test_the_serving_example_answers_from_the_current_release(project):
    served = [row["item_id"] for row in table(cli("recommend", "--user", "u0007"))]
    assert example("serving.md")["retriever"].recommend("u0007").items == served


def test_the_example_of_the_rules_gives_two_full_pages(project):
    found = example("rules.md")
    assert len({*found["first"].items, *found["second"].items}) == 20


def test_the_training_example_prints_the_pipelines_figure(project, capsys):
    example("architecture.md")
    assert (
        float(capsys.readouterr().out)
        == load("reports/metrics.json")["tower"]["validation"]["ndcg@10"]
    )


def test_links_between_pages_resolve():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / path).exists(), f"{page.name} links to {path}"


def test_the_example_of_the_optional_methods_is_valid():
    page = (ROOT / "docs/tail-and-cold-start.md").read_text()
    sections = YAML(typ="safe").load(re.findall(r"```yaml\n(.*?)```", page, re.S)[0])
    assert config_of(sections).check().recipe.negatives.hard_shares


def test_the_operations_commands_work_under_crons_path(tmp_path):
    page, shop = (ROOT / "docs/operations.md").read_text(), tmp_path / "shop"
    rows = [row[:3] for row in shop_log(users=150)]
    (shop / "inbox").mkdir(parents=True)
    settings = [f"--set={key}={value}" for key, value in QUICK.items()]
    cli("init", shop, "--interactions", write_rows(shop / "log.csv", rows), *settings)
    write_rows(shop / "inbox/1.csv", [rows[0], ["u1", "novelty", rows[-1][2] + 60]])
    jobs = re.findall(r"\* \* \* +(cd .*)", page)
    for job in jobs:
        command = job.replace("VENV", sys.prefix)
        run(tmp_path, "sh", "-c", command, HOME=str(tmp_path), PATH="/usr/bin:/bin")
    assert len(jobs) == 2 and "novelty" in Retriever.load(shop).data.items.ids
    [commands] = re.findall(r"```sh\n(.*?)```", page, re.S)
    printed = run(shop, "sh", "-ec", commands)
    assert "the second is level" in printed and Retriever.load(shop).name == "000001"
