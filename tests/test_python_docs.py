import re
from pathlib import Path


def test_the_example_runs():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["clean"].shape == (100, 100, 3)
