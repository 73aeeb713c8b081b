"""Fill the tables of README.md and of the pages in docs/, and draw the plots, from bench/results.

    python bench/write_docs.py [FOLDER THAT HOLDS THE PAGES]

A table stands between `<!-- table: NAME -->` and `<!-- end -->`. It comes from the function NAME here, or is
one that a script has published under that name.
"""

import json
import re
import sys
from pathlib import Path

import codec_tables
import denoiser_tables
from suites import RESULTS, stored

MARKED = re.compile(r"(<!-- table: ([\w-]+) -->).*?(<!-- end -->)", re.DOTALL)


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) if rows else "Not measured."


def readme():
    rows = [*codec_tables.readme_rows(), *denoiser_tables.readme_rows()]
    text = "On the 24 Kodak photos, unless a row names others."
    if race := stored("times/kodak-looks"):
        processor, vectors = race["machine"]["processor"].partition(",")[0], race["machine"]["vectors"]
        text += f" Speeds are side by side on one thread of an {processor} ({vectors})."
    if (denoising := stored("times/denoise-whole")) and race and denoising["machine"]["vectors"] != vectors:
        text += f" Those of `denoise` are on another ({denoising['machine']['vectors']})."
    return f"{text}\n\n{table(['Ours', 'Against', 'Result', 'Speed'], rows)}"


def versions():
    runs = [json.loads(path.read_bytes()) for path in RESULTS.rglob("*.json")]
    machines = {"; ".join(run["machine"].values()) for run in runs if "machine" in run}
    methods = {method["version"] for run in runs for method in run.get("methods", {}).values()}
    return "\n".join(f"- {line}" for line in [*sorted(machines), *sorted(filter(None, methods))])


def content(name):
    texts = {"readme": readme, "versions": versions}
    tables = {make.__name__: make for make in (*codec_tables.TABLES, *denoiser_tables.TABLES)}
    if name in texts:
        return texts[name]()
    if name in tables:
        return table(*tables[name]())
    published = stored(f"tables/{name}") or {"head": [], "rows": []}
    return table(published["head"], published["rows"])


def write_docs(root):
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        text = MARKED.sub(
            lambda found: f"{found[1]}\n\n{content(found[2])}\n\n{found[3]}", page.read_text("utf-8")
        )
        page.write_text(text, "utf-8", newline="\n")
        if missing := [found[2] for found in MARKED.finditer(text) if "Not measured." in found[0]]:
            print(f"{page.name}: not measured: {', '.join(missing)}")
    for name, data in codec_tables.pictures():
        (root / "docs/img").mkdir(exist_ok=True)
        (root / f"docs/img/{name}.png").write_bytes(data)


if __name__ == "__main__":
    write_docs(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])
