"""The encoder's choices: the default filter, and what it does for pictures that a program drew."""

import io

import numpy as np
import pytest
from codec_samples import lettered, photo, psnr
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import patchcodec
from patchcodec.analysis.drawn import is_drawn
from patchcodec.encoder.search.repeats import SAME, SIMILAR, SIMILAR_BITS, link_repeats, uses_of_cells
from patchcodec.format.decoder.patches.tile import MARGIN, blank_planes
from patchcodec.format.image import File


@pytest.mark.parametrize(
    "options, expected",
    [({}, 0), ({"effort": 8}, 0), ({"effort": 9}, 3), ({"quality": 30}, 1), ({"effort": 9, "filter": 0}, 0)],
)
def test_a_file_is_filtered_only_where_that_earns_its_time(options, expected):
    assert File(patchcodec.encode(photo(48, 48), **options)).header.patches.filter == expected


def test_drawings_are_told_from_photos():
    on_white = np.pad(photo(150, 150), ((100, 100), (100, 100), (0, 0)), constant_values=255)
    assert is_drawn(lettered(300, 400)[..., None])
    assert not any(map(is_drawn, [photo(300, 300), on_white, on_white[:1, :1], on_white[:50, :50]]))


@pytest.fixture(scope="module")
def stamped():
    """A plane with one mark three times, and once more slightly changed; and its links."""
    plane, mark = blank_planes(1, 48, 72)[0], np.random.default_rng(0).integers(1, 5, (6, 6)) << SIMILAR_BITS
    inside = plane[MARGIN:-MARGIN, MARGIN:-MARGIN]
    inside[6:12, 6:12] = inside[6:12, 30:36] = inside[24:30, 12:18] = mark
    inside[36:42, 48:54] = mark + 9
    return plane, link_repeats(plane, inside.reshape(8, 6, 12, 6).var((1, 3)))


def test_links_lead_to_the_first_same_square_and_the_last_similar_one(stamped):
    plane, links = stamped
    for which, samples in ((SAME, plane), (SIMILAR, np.rint(plane / 2**SIMILAR_BITS))):
        squares, seen, expected = sliding_window_view(samples, (6, 6)), {}, np.zeros_like(links[which])
        for y, x in np.ndindex(squares.shape[:2]):
            if MARGIN <= y < len(plane) - MARGIN and (squares[y, x] != squares[y, x, 0]).any():
                places = seen.setdefault(squares[y, x].tobytes(), [])
                expected[y, x] = places[0 if which == SAME else -1] if places else 0
                places.append(y * plane.shape[1] + x)
        np.testing.assert_array_equal(links[which], expected)


def test_a_first_square_is_used_once_for_each_repeat(stamped):
    uses = uses_of_cells(stamped[1])
    assert [uses[1, 1], uses[1, 5], uses[4, 2], uses[6, 8]] == [3, 0, 0, 1]


def test_a_screenshot_takes_fewer_bytes_than_avif():
    ink = np.tile(lettered(300, 400), (1, 3))[..., None] / 250
    pixels = np.rint(ink * (16, 20, 24) + (1 - ink) * (234, 236, 240)).astype(np.uint8)
    pixels[100:200, 900:1000] = photo(100, 100)
    Image.fromarray(pixels).save(avif := io.BytesIO(), "AVIF", subsampling="4:4:4", advanced={"tune": "psnr"})
    data = patchcodec.encode(pixels, psnr=psnr(pixels, np.asarray(Image.open(avif))))
    assert File(data).header.tile_size > 1200
    assert len(data) < 0.7 * len(avif.getvalue())
