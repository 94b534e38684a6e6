import re
import runpy

import pytest
from helpers import ROOT, config_of
from ruamel.yaml import YAML


def test_the_params_reference_is_up_to_date():
    writer = runpy.run_path(str(ROOT / "docs/write_params.py"))
    assert writer["page"]() == writer["PAGE"].read_text(), "Run python docs/write_params.py"
    assert "| None |" not in writer["page"]()


@pytest.mark.parametrize("page", ["serving.md", "architecture.md"])
def test_the_python_examples_run(project, page):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    exec(example, {})


def test_links_between_pages_resolve():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / path).exists(), f"{page.name} links to {path}"


def test_the_example_of_the_optional_methods_is_valid():
    page = (ROOT / "docs/tail-and-cold-start.md").read_text()
    sections = YAML(typ="safe").load(re.findall(r"```yaml\n(.*?)```", page, re.S)[0])
    assert config_of(sections).check().recipe.negatives.hard_shares
