import importlib
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_importing_the_public_modules_loads_no_torch():
    code = "import sys, samesight, samesight.engine, samesight.envs; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", ["samesight", "samesight.engine", "samesight.envs"])
def test_every_public_name_loads_and_is_documented(name):
    module, page = importlib.import_module(name), (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for public in module.__all__:
        assert getattr(module, public) is not None
        assert re.search(rf"`{public}[`(]", page), public


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings}, anchor
