"""How long the viewer keeps people waiting, in Chromium, and its picture for the manual.

Usage: python bench/viewer.py DATA
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from suites import COMMAND, as_sensor, data_folder, mosaic, publish, seconds

import patchcodec

ROOT = Path(__file__).resolve().parents[1]
PHOTOS = 5000
THUMBNAILS_ARE_THERE = """() => document.images.length && [...document.images].every(
    (image) => image.getBoundingClientRect().top > innerHeight || image.naturalWidth)"""
TILES_ARE_THERE = "() => stage.ariaBusy === 'false'"
TRIAL_IS_THERE = "() => trying.ariaBusy === 'false'"


@contextlib.contextmanager
def viewing(browser, path):
    """A page, and when the command was started."""
    with browser.new_page(viewport={"width": 1280, "height": 760}) as page:
        start = time.perf_counter()
        with subprocess.Popen(
            [COMMAND, "view", path, "--no-browser"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            try:
                page.goto(process.stdout.readline().decode(), wait_until="commit")
                yield page, start
            finally:
                process.terminate()


def first_screen(browser, path, is_there):
    with viewing(browser, path) as (page, start):
        page.wait_for_function(is_there, polling=20)
        return time.perf_counter() - start


def moves(page, slider, values, is_there):
    """The time of each move of a slider."""
    times = []
    for value in values:
        start = time.perf_counter()
        page.fill(slider, str(value))
        page.wait_for_function(is_there, polling=10)
        times.append(time.perf_counter() - start)
    return times


def folders(data):
    """Each holds the camera's photos over and over."""
    for name, target in (("lossy", "-q70"), ("kept", "--lossless")):
        subprocess.run([COMMAND, "encode", data / "camera", "-o", name, target, "--quiet"], check=True)
    shutil.copytree(data / "camera", "JPEG")
    for name in ("lossy", "kept", "JPEG"):
        photos = sorted(Path(name).glob("[!.]*"))
        for number in range(PHOTOS - len(photos)):
            photo = photos[number % len(photos)]
            os.link(photo, photo.with_stem(f"{number:04}"))
        yield name


def trial_rows(browser, photo):
    sliders = {
        "quality": range(10, 100, 10),
        "components": range(4, 144, 16),
        "strength": (0.5, 0.8, 1.5, 2, 3),
    }
    with viewing(browser, photo) as (page, _):
        for setting, values in sliders.items():
            page.select_option("#setting", setting)
            page.wait_for_function(TRIAL_IS_THERE)
            yield (
                f"A move of the slider for {setting}",
                moves(page, f"[data-setting={setting}] input", values, TRIAL_IS_THERE),
            )


def stack_rows(browser, data):
    scene = mosaic(data, 1100, 1024)[..., 1]
    movie = np.stack([as_sensor(scene[:, shift : shift + 1024]) for shift in range(64)])
    patchcodec.imwrite("movie.pca", movie, axes="TYX", noise_error=0.5)
    patchcodec.imwrite("exact.pca", movie, axes="TYX", lossless=True)
    for name, path in (("a lossy", "movie.pca"), ("an exact", "exact.pca")):
        with viewing(browser, path) as (page, _):
            page.wait_for_selector("#contrast")
            page.wait_for_function(TILES_ARE_THERE)
            yield (
                f"A move along {name} 16-bit movie of 1024x1024",
                moves(page, "#sliders input", range(1, 64, 7), TILES_ARE_THERE),
            )


def rows(browser, data):
    patchcodec.imwrite("large.pca", mosaic(data, 4000, 3000))
    for name in folders(data):
        yield (
            f"First screen of {PHOTOS:,} photos, {name}",
            [first_screen(browser, name, THUMBNAILS_ARE_THERE) for _ in range(3)],
        )
    yield (
        "A 12 MP `.pca` file, sharp and whole",
        [first_screen(browser, "large.pca", TILES_ARE_THERE) for _ in range(3)],
    )
    yield from trial_rows(browser, data / "whole-photos" / "Canon5D2_chair_real.JPG")
    yield from stack_rows(browser, data)


def take_picture(browser):
    shutil.copy(ROOT / "images" / "coffee.png", ".")
    with viewing(browser, "coffee.png") as (page, _):
        page.set_viewport_size({"width": 1100, "height": 600})
        page.select_option("#setting", "quality")
        page.fill("[data-setting=quality] input", "25")
        page.wait_for_function("() => trying.ariaBusy === 'false' && !results.textContent.includes('…')")
        page.screenshot(path="screen.png")
    Image.open("screen.png").save(ROOT / "docs" / "img" / "viewer.webp", quality=90)


if __name__ == "__main__":
    data = data_folder().resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), sync_playwright() as tools:
        browser = tools.chromium.launch(executable_path=shutil.which("chromium"))
        found = [
            [name, seconds(np.median(times)), seconds(max(times))] for name, times in rows(browser, data)
        ]
        take_picture(browser)
    publish("viewer", ["", "Median", "Longest"], found)
