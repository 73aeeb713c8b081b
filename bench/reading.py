"""What each filter saves and costs, and real screenshots.

Usage: python bench/reading.py DATA [filters] [screenshots]
"""

from functools import partial

import numpy as np
from suites import command_line, images, publish

import patchcodec
from patchcodec.defaults import DEFAULT_EFFORT
from patchcodec.reports.codecs import coders
from patchcodec.reports.codecs.bdrate import bd_rate
from patchcodec.reports.common.machine import timed
from patchcodec.reports.common.metrics import psnr, ssimulacra2
from patchcodec.reports.common.samples import read_pixels

AVIF = coders.avif()
ROUNDS = 3
QUALITY_GAP = 5  # between the two unfiltered files that tell what a score is worth in bytes
encode, decode = partial(patchcodec.encode, threads=1), partial(patchcodec.decode, threads=1)


def pictures(folder, count=None):
    return [read_pixels(path) for path in images(folder, count).values()]


def per_megapixel(seconds, photos):
    return f"{1e9 * seconds / sum(photo.shape[0] * photo.shape[1] for photo in photos):.1f}"


def filters(data):
    photos, rows = pictures(data / "kodak", 3), []

    def measure(quality, choice):
        """Means of the logarithm of the size and of both scores, and the time of decoding."""
        found = []
        for photo in photos:
            file = encode(photo, quality, filter=choice)
            pixels, seconds = timed(partial(decode, file), 2)
            found.append((np.log(len(file)), ssimulacra2(photo, pixels), psnr(photo, pixels), seconds))
        return np.mean(found, 0)[:3], np.sum(found, 0)[3]

    for quality in (30, 70):
        results = [measure(quality, choice) for choice in range(4)]
        plain = results[0][0]
        rise = measure(quality + QUALITY_GAP, 0)[0] - plain
        for choice, (means, seconds) in enumerate(results):
            size, *scores = means - plain
            changes = np.expm1(size - scores * (rise[0] / rise[1:]))
            rows.append([quality, choice, *map("{:+.1%}".format, changes), per_megapixel(seconds, photos)])
    head = ["Quality", "`--filter`", "Bytes at equal SSIMULACRA2", "At equal PSNR", "Decoding, ms per MP"]
    publish("filters", head, rows)


def screenshots(data):
    def curve(coder, pixels, settings):
        files = [coders.round_trip(coder, pixels, setting) for setting in settings]
        return [len(file) for file, _ in files], [psnr(pixels, decoded) for _, decoded in files]

    rows = []
    for path in images(data / "screenshots").values():
        pixels = read_pixels(path)
        ours = curve(coders.ours(DEFAULT_EFFORT, "visual"), pixels, (10, 30, 50, 70, 85))
        row = [f"`{path.stem}`", f"{ours[0][3]:,} ({ours[1][3]:.1f} dB)"]
        for peer in (AVIF, coders.avif(for_psnr=True)):
            found = bd_rate(*ours, *curve(peer, pixels, (35, 50, 65, 80)))
            row.append(f"{found.percent:+.0f}% ({found.low:.0f} to {found.high:.0f} dB)")
        rows.append(row)
    publish("screenshots", ["Screenshot", "Bytes by default", "Against AVIF", "Against AVIF for PSNR"], rows)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (filters, screenshots)}
    folder, names = command_line(jobs)
    for name in names:
        jobs[name](folder)
