"""Made the golden archive, once: `python tests/golden/archive/make.py`. It is never rewritten.

Its manifest has a file that was renamed for a sibling, a copy and a stale copy.
"""

import contextlib
import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from sample_files import photo, put, run, saved, tiff, tree  # noqa: E402

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        command = ("encode", "photos", "-o", "archive", "--lossless", "--copy-rest", "--update")
        put({"photos/a.tif": tiff(photo()), "photos/a.jpg": saved(photo(seed=1), "JPEG")})
        put({"photos/trip/b.jpg": b"cut short", "photos/trip/notes.txt": b"notes"})
        run(*command)
        put({"photos/trip/b.jpg": saved(photo(seed=2), "JPEG")})
        run(*command)
        run("decode", "archive", "-o", "back", "--format", "original")
        shutil.copytree("archive", HERE / "files")
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in tree("back").items()}
    (HERE / "hashes.json").write_text(json.dumps(hashes, indent=1, sort_keys=True) + "\n")
