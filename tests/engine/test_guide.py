import re
import subprocess
import sys

from samesight import engine
from samesight.protocol.demo import read_demo
from tests.support import ROOT

GUIDE = (ROOT / "docs" / "python-games.md").read_text(encoding="utf-8")


def test_the_guide_names_everything_public():
    members = [name for kind in (engine.Academy(), engine.Agent, engine.Group) for name in dir(kind) if name[0] != "_"]
    assert [name for name in engine.__all__ + members if not re.search(rf"[`.]{name}\b", GUIDE)] == []


def test_the_guides_programs_run(tmp_path):
    game, *programs = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    (tmp_path / "walk.py").write_text(game, encoding="utf-8")
    result = subprocess.run([sys.executable, "-c", "\n".join(programs)], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert min(map(float, result.stdout.split())) > 0.9
    assert read_demo(tmp_path / "expert.demo").done.sum() > 10
