"""The examples in the docs run."""

import re
from pathlib import Path

import pytest
from helpers import photo, save

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, tmp_path, monkeypatch):
    for name in ("cat", "dog"):
        save(tmp_path / "imagenet/train" / name / "0.jpg", photo(60, 80))
    monkeypatch.chdir(tmp_path)
    exec(code, {})
