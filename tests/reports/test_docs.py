import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_tables_are_those_of_the_stored_results(tmp_path):
    (tmp_path / "docs").mkdir()
    pages = {
        path.relative_to(ROOT): path.read_text("utf-8")
        for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    }
    for name, page in pages.items():
        emptied = re.sub(r"(<!-- table: [\w-]+ -->).*?(<!-- end -->)", r"\1\2", page, flags=re.DOTALL)
        (tmp_path / name).write_text(emptied, "utf-8")
    subprocess.run([sys.executable, ROOT / "bench/write_docs.py", tmp_path], check=True)
    for name, page in pages.items():
        assert (tmp_path / name).read_text("utf-8") == page, f"{name}: run bench/write_docs.py"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                assert anchor in {re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings}, (
                    page.name,
                    anchor,
                )
