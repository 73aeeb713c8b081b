import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_tables_are_those_of_the_stored_results(tmp_path):
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    emptied = re.sub(r"(<!-- table: \w+ -->).*?(<!-- end -->)", r"\1\2", page, flags=re.DOTALL)
    (tmp_path / "benchmarks.md").write_text(emptied, encoding="utf-8")
    subprocess.run(
        [sys.executable, ROOT / "bench/write_docs.py", ROOT / "bench/results", tmp_path], check=True
    )
    assert (tmp_path / "benchmarks.md").read_text(encoding="utf-8") == page, "run bench/write_docs.py"
