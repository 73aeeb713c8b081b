import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from patchcodec.cli import main


def test_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/pca.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            result = CliRunner().invoke(main, shlex.split(line)[1:])
            assert result.exit_code == 0, result.output
    assert {"eigenfaces.png", "axes.png"} <= {path.name for path in tmp_path.iterdir()}
