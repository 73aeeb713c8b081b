"""The viewer's page, in Chromium, served by the real command."""

import contextlib
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from sample_files import camera_exif, described, opened, photo, run, saved
from stack_samples import cube, measured

import patchcodec

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=120_000)  # the first answers may wait for kernels to compile

MARKUP = "<img src=x onerror=alert(1)>"
STACK = measured(cube(12, 40, 60)).reshape(4, 3, 40, 60)
NAMES = ["a beach.pca", "b broken.pca", "c original.png", "d stack.pca", "e & 'x'.jpg"]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("shown"), tmp_path_factory.mktemp("source") / "a.jpg"
    source.write_bytes(saved(photo(200, 300), "JPEG", exif=camera_exif(), xmp=described(4, ["sea"])))
    run("encode", source, "-q70", "-o", folder / NAMES[0])
    (folder / NAMES[1]).write_bytes(patchcodec.encode(photo())[:30])
    Image.fromarray(photo(200, 300)).save(folder / NAMES[2])
    patchcodec.imwrite(folder / NAMES[3], STACK, axes="TCYX", lossless=True)
    escaped = MARKUP.replace("<", "&lt;")
    (folder / NAMES[4]).write_bytes(saved(photo(), "JPEG", xmp=described(2, [escaped])))
    command = [sys.executable, "-m", "patchcodec", "view", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.fixture
def page(address):
    """Any error in a script fails the test, and so does any request to another address."""
    faults = []
    with (
        sync_playwright() as tools,
        contextlib.closing(tools.chromium.launch(executable_path=CHROMIUM)) as browser,
    ):
        page = browser.new_page(viewport={"width": 1100, "height": 700})
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda asked: asked.url.startswith((address, "data:")) or faults.append(asked))
        page.goto(address)
        expect(page.locator("#grid a")).to_have_count(len(NAMES))
        yield page
    assert not faults


def drawn(page):
    """The colour in the middle of the stage, once all its tiles have come."""
    expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")
    return page.evaluate(
        "[...stage.getContext('2d').getImageData(stage.width / 2 + 1, stage.height / 2 + 1, 1, 1).data]"
    )


def point_at_middle(page):
    box = page.locator("#stage").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2 + 2, box["y"] + box["height"] / 2 + 2)


def test_the_grid_shows_thumbnails_and_messages_and_filters(page):
    cards = page.locator("#grid a span")
    expect(cards).to_have_text(NAMES)
    expect(page.locator("#grid p")).to_have_count(1)
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth)")
    for field, text, numbers in [
        ("name", "STACK", [3]),
        ("date", "2020-01", [0]),
        ("camera", "make", [0]),
        ("keyword", "onerror", [4]),
    ]:
        page.fill(f"[name={field}]", text)
        expect(cards).to_have_text([NAMES[number] for number in numbers])
        page.fill(f"[name={field}]", "")
    page.select_option("[name=rating]", "3")
    expect(cards).to_have_text(NAMES[:1])


def test_the_keyboard_goes_through_files_and_metadata_stays_text(page):
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#about")).to_contain_text("300 × 200")  # noqa: RUF001
    page.keyboard.press("1")
    expect(page.locator("#status")).to_have_text("100%")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#message")).to_be_visible()
    for name in NAMES[2:]:
        page.keyboard.press("ArrowRight")
        expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#about")).to_contain_text(MARKUP)
    expect(page.locator("#message")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(page.locator("#grid a").last).to_be_focused()


def test_a_picture_zooms_pans_and_saves(page):
    page.click("#grid a >> nth=2")
    expect(page.locator("#about")).to_contain_text("uint8")
    for key in "1++++":
        page.keyboard.press(key)
    page.keyboard.press("Shift+ArrowRight")  # 120 pixels of the screen, at 400%
    point_at_middle(page)
    pixel = photo(200, 300)[100, 180].tolist()
    expect(page.locator("#status")).to_have_text("400% · x 180, y 100: {}, {}, {}".format(*pixel))
    assert drawn(page) == [*pixel, 255]
    with page.expect_download() as download:
        page.click("#save-png")
    np.testing.assert_array_equal(opened(download.value.path().read_bytes()), photo(200, 300))


def test_a_stack_follows_its_sliders_and_contrast(page):
    page.click("#grid a >> nth=3")
    page.locator("#sliders input").first.fill("2")
    page.keyboard.press(".")
    point_at_middle(page)
    value = STACK[3, 0, 20, 30]
    expect(page.locator("#status")).to_have_text(re.compile(f"x 30, y 20: {value}$"))
    page.locator("#high").evaluate("(input) => { input.value = input.max; input.oninput(); }")
    low, high = (float(page.input_value(end)) for end in ("#low", "#high"))
    assert drawn(page)[0] == round(255 * np.clip((value - low) / (high - low), 0, 1))


def test_a_trial_has_its_figures_its_command_and_a_wipe(page):
    page.click("#grid a >> nth=2")
    page.select_option("#setting", "quality")
    page.fill("[data-setting=quality] input", "5")
    data = patchcodec.encode(photo(200, 300), quality=5)
    expect(page.locator("#command")).to_have_text(re.compile(r"^patchcodec encode .*c original\.png. -q 5$"))
    expect(page.locator("#results td").nth(1)).to_have_text(f"{len(data):,}")
    expect(page.locator("#results")).not_to_contain_text("…")
    for wipe, shown in (("1", photo(200, 300)), ("0", patchcodec.decode(data))):
        page.fill("#wipe", wipe)
        assert drawn(page)[:3] == shown[100, 150].tolist()


def test_dark_mode_follows_the_system(page):
    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        assert (np.asarray(opened(page.screenshot()).convert("L")).mean() < 128) == is_dark
