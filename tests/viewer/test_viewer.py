"""The viewer's server: what it shows, and what it will not."""

import base64
import json
import socket

import numpy as np
import pytest
import tifffile
from PIL import Image
from sample_files import (
    SECRET,
    XMP,
    camera_exif,
    described,
    displayed,
    distance,
    opened,
    photo,
    posix_only,
    run,
    saved,
)
from skimage.metrics import peak_signal_noise_ratio
from stack_samples import cube, measured, noise

import patchcodec
from patchcodec.reader import image as reading
from patchcodec.viewer import server
from patchcodec.viewer.library import Library

TOKEN = "t0ken"


def viewing(*paths):
    client = server.application(Library(list(map(str, paths))), TOKEN).test_client()

    def get(address, status=200, **query):
        response = client.get(f"/{TOKEN}/{address}", query_string=query, buffered=True)
        assert response.status_code == status, response.text
        return response

    get.client = client
    return get


def pixels_in(response):
    return np.asarray(opened(response.data))


def tried(response):
    return np.asarray(opened(base64.b64decode(response.json["image"].partition(",")[2])))


def test_it_needs_its_token_and_its_own_host_and_only_reads(tmp_path):
    patchcodec.imwrite(tmp_path / "a.pca", photo())
    get = viewing(tmp_path)
    assert "default-src 'self'" in get("").headers["Content-Security-Policy"]
    for address in ("/", "/files", "/wrong/files", "/wrong/page/main.js", "/t0ke/file/0/thumbnail", "/é/"):
        assert get.client.get(address).status_code == 403
    assert get.client.get(f"/{TOKEN}/files", headers={"Host": "other.example"}).status_code == 400
    for method in ("POST", "PUT", "DELETE"):
        assert get.client.open(f"/{TOKEN}/file/0/thumbnail", method=method).status_code == 405
    get("page/../server.py", 404)
    get("file/1/thumbnail", 422)


def test_it_listens_on_this_machine_alone_and_names_a_busy_port(tmp_path):
    patchcodec.imwrite(tmp_path / "a.pca", photo())
    listening, address = server.listening([str(tmp_path)], 0)
    with listening:
        assert listening.socket.getsockname() == ("127.0.0.1", listening.port)
        assert address.startswith(f"http://127.0.0.1:{listening.port}/")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "bind" in run("view", tmp_path, "--port", busy.getsockname()[1], status=1).stderr
    (tmp_path / "empty").mkdir()
    assert "nothing to view" in run("view", tmp_path / "empty", status=1).stderr


@posix_only
def test_a_link_does_not_lead_outside_even_when_it_comes_later(tmp_path):
    (shown := tmp_path / "shown").mkdir()
    for path in (tmp_path / "private.pca", shown / "b.pca"):
        patchcodec.imwrite(path, photo())
    (shown / "a.pca").symlink_to(tmp_path / "private.pca")
    get = viewing(shown)
    get("file/1/about")
    (shown / "b.pca").unlink()
    (shown / "b.pca").symlink_to(tmp_path / "private.pca")
    for number in range(2):
        for part in ("thumbnail", "about", "tile/0/0/0", "save.png", "value/0/0"):
            assert "outside" in get(f"file/{number}/{part}", 422).text


def test_a_damaged_file_has_its_message_and_the_others_work(tmp_path):
    (tmp_path / "a.pca").write_bytes(patchcodec.encode(photo())[:30])
    (tmp_path / "b.png").write_bytes(saved(photo(), "PNG")[:200])
    (tmp_path / "c.jpg").write_bytes(saved(photo(), "JPEG", exif=camera_exif(6)))
    get = viewing(tmp_path)
    for number in range(2):
        answer = get(f"file/{number}/thumbnail", 422)
        assert answer.mimetype == "text/plain"
        assert "damaged" in answer.text or "cut" in answer.text
    assert [facts["camera"] for facts in get("facts/0").json] == [None, None, "Maker"]
    assert distance(pixels_in(get("file/2/thumbnail")), displayed((tmp_path / "c.jpg").read_bytes())) < 1


def test_tiles_are_the_pictures_pixels_and_only_those_asked_for_are_decoded(tmp_path, monkeypatch):
    patchcodec.imwrite(tmp_path / "a.pca", np.tile(photo(40, 200), (1, 10, 1)), effort=1)
    whole, get = patchcodec.imread(tmp_path / "a.pca"), viewing(tmp_path / "a.pca")
    about, regions, read = get("file/0/about").json, [], reading.StoredImage.read
    monkeypatch.setattr(reading.StoredImage, "read", lambda *given: regions.append(given[3]) or read(*given))
    side = about["tile"]
    np.testing.assert_array_equal(pixels_in(get("file/0/tile/0/0/1")), whole[:, side : 2 * side])
    assert regions == [(side, 0, side, 40)]
    halved = np.asarray(Image.fromarray(whole[:, : 2 * side]).reduce(2))
    assert distance(pixels_in(get("file/0/tile/1/0/0")), halved) < 0.2
    get("file/0/tile/0/1/0", 404)


@pytest.mark.parametrize("name", ["a.tif", "a.pca"])
def test_a_stack_has_sliders_contrast_and_values(tmp_path, name):
    stack = measured(cube(12, 20, 30)).reshape(4, 3, 20, 30).astype(np.float32)
    stack[2, 1, 0, 0] = np.nan
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    run("encode", tmp_path / "a.tif", "--lossless")
    get, plane = viewing(tmp_path / name), stack[2, 1]
    assert get("file/0/about").json["sliders"] == [{"name": "T", "length": 4}, {"name": "C", "length": 3}]
    assert get("file/0/contrast", index="2,1").json["range"] == [np.nanmin(plane), np.nanmax(plane)]
    assert get("file/0/value/5/7", index="2,1").json == [str(plane[5, 7])]
    assert get("file/0/value/0/0", index="2,1").json == ["nan"]
    shown = pixels_in(get("file/0/tile/0/0/0", index="2,1", contrast="500,1520"))
    assert np.abs(shown - np.nan_to_num((plane - 500) / 4).clip(0, 255)).max() <= 0.5


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("target", [None, "--lossless", "-q90"])
def test_a_saved_picture_is_upright_and_has_no_location(tmp_path, suffix, target):
    source = saved(photo(), "JPEG", exif=camera_exif(6), xmp=XMP, quality=95)
    (tmp_path / "a.jpg").write_bytes(source)
    if target:
        run("encode", tmp_path / "a.jpg", target)
    answer = viewing(tmp_path / ("a.pca" if target else "a.jpg"))(f"file/0/save.{suffix}")
    assert answer.headers["Content-Disposition"] == f"attachment; filename=a.{suffix}"
    assert not opened(answer.data).getexif().get_ifd(34853)
    assert SECRET.encode() not in answer.data
    assert distance(displayed(answer.data), displayed(source)) < 3


@pytest.mark.parametrize(("setting", "value"), [("quality", 35), ("components", 9), ("strength", 1.5)])
def test_a_trial_shows_what_its_command_does(tmp_path, monkeypatch, setting, value):
    monkeypatch.chdir(tmp_path)
    noisy = (photo(96, 120) + noise(12, (96, 120, 3))).clip(0, 255).astype(np.uint8)
    Image.fromarray(noisy).save("a.png")
    answer = viewing("a.png")(f"file/0/trial/{setting}", value=value, region="0,0,120,96")
    is_coded = setting != "strength"
    run(*answer.json["command"].split()[1:], "-o", "out.pca" if is_coded else "out.png")
    result = patchcodec.imread("out.pca") if is_coded else np.asarray(Image.open("out.png"))
    np.testing.assert_array_equal(tried(answer), result)
    if is_coded:
        assert answer.json["psnr"] == pytest.approx(peak_signal_noise_ratio(noisy, result), abs=0.05)
        assert 0 <= (tmp_path / "out.pca").stat().st_size - answer.json["bytes"] < 32  # the source's label


@pytest.mark.parametrize("name", ["AVIF", "JPEG"])
def test_the_peers_get_the_same_bytes(tmp_path, name):
    Image.fromarray(photo(200, 200)).save(tmp_path / "a.png")
    answer = viewing(tmp_path)(f"file/0/peer/{name}/3000", region="8,0,180,190")
    assert answer.json["bytes"] == pytest.approx(3000, rel=0.04)
    assert answer.json["psnr"] == pytest.approx(
        peak_signal_noise_ratio(photo(200, 200)[:190, 8:188], tried(answer))
    )


def windows_exif():
    exif = camera_exif()
    exif.update({18246: 4, 40094: "Zoë;sea\0".encode("utf-16-le")})
    return exif


@pytest.mark.parametrize("target", ["--lossless", "-q70"])
@pytest.mark.parametrize(
    "metadata", [{"exif": camera_exif(), "xmp": described(4, ["Zoë", "sea"])}, {"exif": windows_exif()}]
)
def test_info_and_the_filters_have_the_same_facts(tmp_path, metadata, target):
    (tmp_path / "a.jpg").write_bytes(saved(photo(), "JPEG", **metadata))
    run("encode", tmp_path / "a.jpg", target)
    expected = {"date": "2020-01-02 03:04:05", "camera": "Maker", "rating": 4, "keywords": ["Zoë", "sea"]}
    assert viewing(tmp_path)("facts/0").json == [expected, expected]
    assert json.loads(run("info", tmp_path / "a.pca", "--json").stdout).items() >= expected.items()
