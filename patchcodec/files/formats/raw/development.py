"""From a RAW file's counts to sRGB. LibRaw demosaics them; it would clip highlights, and knows no shading."""

import struct

import numpy as np

from patchcodec.files import kinds, samples
from patchcodec.files.formats.raw import shading
from patchcodec.files.formats.raw.shot import Shot
from patchcodec.files.formats.tiff import fields
from patchcodec.files.metadata import edits, exif, tidy
from patchcodec.files.picture import Picture
from patchcodec.threads import check_stopped

_WHITE = 65535
_BASELINE_EXPOSURE, _MOST_STOPS = 50730, 8
_SHOULDER = 0.5  # of white; brighter light is compressed, if there is more of it than fits
_BURNING = (0.95, 0.99)  # of a saturated count; between these, a colour is less and less to be believed
_TABLE_STEPS = 2**18
_BAND = 64  # rows at a time


def developed(shot: Shot) -> Picture:
    """The upright picture in 16-bit sRGB."""
    picture = Picture(_in_srgb(shot), fields.metadata_of(shot.description), exact=False, kind=kinds.RAW)
    metadata = picture.metadata
    if not metadata.get("exif"):
        picture.notes.append("the RAW file's EXIF could not be read")
    if shading.is_warped(shot):
        picture.notes.append(
            "its lens's distortion was not corrected; a .dng output keeps that for an editor"
        )
    edits.set_orientation(metadata, shot.orientation)
    edits.make_upright(picture)
    edits.turn_faces(metadata)
    edits.drop_previews(metadata)
    size = picture.pixels.shape[1::-1]
    metadata.update(icc=samples.srgb_profile(), exif=exif.with_size(metadata["exif"], *size))
    picture.metadata = tidy(metadata)
    return picture


def _in_srgb(shot: Shot) -> np.ndarray:
    import rawpy

    libraw, balance, maps = shot.libraw, shot.white_balance, shading.gain_maps(shot)
    black = min(libraw.black_level_per_channel)
    burnt = balance * (shot.saturation - black) / max(libraw.white_level - black, 1)
    crop, shape, to_srgb = shot.crop, shot.counts.shape[:2], shot.to_srgb
    # So developed, the colour with the greatest factor just fills the range, and nothing is clipped.
    camera = libraw.postprocess(
        user_wb=[*balance, *[balance[len(balance) // 2]] * (4 - len(balance))],
        highlight_mode=rawpy.HighlightMode.Ignore,
        output_color=rawpy.ColorSpace.raw,
        adjust_maximum_thr=0,
        no_auto_bright=True,
        gamma=(1, 1),
        output_bps=16,
        user_flip=0,
    )
    if camera.shape[:2] != shape:  # LibRaw has made its pixels square
        crop = np.s_[:, :]
    rows, columns = (
        ((np.arange(side) + 0.5) / side)[span] for side, span in zip(camera.shape, crop, strict=False)
    )
    exposure = 2 ** _baseline_exposure(shot)
    headroom = max(balance.max() * exposure, 1)
    table, matrix = _tone_curve(headroom), to_srgb.T * (exposure * _TABLE_STEPS / headroom)
    pixels = np.empty((len(rows), len(columns), 3), np.uint16)
    for top in range(0, len(rows), _BAND):
        check_stopped()
        band = np.s_[top : top + _BAND]
        light = camera[crop][band] * np.float32(balance.max() / _WHITE)
        _rebuild_highlights(light, burnt)
        for gain_map in maps:
            light *= gain_map.at(rows[band], columns)
        steps = (light @ matrix.astype(np.float32)).clip(0, _TABLE_STEPS)
        pixels[band] = table[np.rint(steps).astype(np.int32)]
    return pixels


def _baseline_exposure(shot: Shot) -> float:
    """In stops. Phones expose for the highlights, and state here how to make up for that."""
    stated = shot.dng_value(_BASELINE_EXPOSURE)
    above, below = struct.unpack(f"{shot.order}2i", stated) if len(stated) == 8 else (0, 0)
    return float(np.clip(above / below, -_MOST_STOPS, _MOST_STOPS)) if below else 0.0


def _rebuild_highlights(light: np.ndarray, burnt: np.ndarray) -> None:
    """In place. A saturated colour is at least as bright as the weakest other one, or it would tint clouds.

    Where two are saturated, both are as bright as the brightest.
    """
    rows, columns = np.nonzero(
        np.any([light[..., c] > _BURNING[0] * top for c, top in enumerate(burnt)], axis=0)
    )
    if len(burnt) == 1 or not len(rows):
        return
    given = light[rows, columns]
    doubts = np.interp(given / burnt, _BURNING, (0, 1))
    for colour, own in enumerate(given.T):
        others, their_doubt = np.delete(given, colour, 1), np.delete(doubts, colour, 1).max(axis=1)
        wanted = others.min(axis=1) + their_doubt * np.ptp(others, axis=1)
        light[rows, columns, colour] = own + doubts[:, colour] * np.maximum(wanted - own, 0)


def _tone_curve(headroom: float) -> np.ndarray:
    """sRGB's samples for light from 0 to `headroom` times white."""
    light = np.linspace(0, headroom, _TABLE_STEPS + 1)
    if headroom > 1:
        # A logarithm that leaves the straight part at the same slope. Its width makes it end at white.
        widths = np.geomspace(1e-3, 1e4, 4096)
        width = np.interp(1 - _SHOULDER, widths * np.log1p((headroom - _SHOULDER) / widths), widths)
        light = np.minimum(light, _SHOULDER) + width * np.log1p(np.maximum(light - _SHOULDER, 0) / width)
    encoded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    return np.rint(encoded.clip(0, 1) * _WHITE).astype(np.uint16)
