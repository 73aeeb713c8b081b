"""Writing a RAW file's counts as a DNG. Of a DNG, all is kept that is not about how they were stored."""

import struct

import numpy as np

from patchcodec.errors import PatchcodecError
from patchcodec.files.formats.raw.shot import (
    DNG_VERSION,
    LINEAR,
    MOSAIC,
    PHOTOMETRIC,
    SUBFILE_TYPE,
    TO_XYZ,
    Shot,
)
from patchcodec.files.formats.tiff.fields import LAYOUT, STRIP_OFFSETS, WHITE_LEVEL
from patchcodec.files.metadata import exif, maker_note
from patchcodec.files.metadata.directory import (
    ASCII,
    BYTE,
    LONG,
    RATIONAL,
    SHORT,
    Directories,
    Field,
    find,
    integer_field,
    with_root,
)

_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _SAMPLES, _STRIP_ROWS, _STRIP_BYTES = 256, 257, 258, 259, 277, 278, 279
_PLANAR, _SAMPLE_FORMAT, _PATTERN_SIZE, _PATTERN = 284, 339, 33421, 33422
_BACKWARD_VERSION, _CAMERA, _BLACK_SIZE, _BLACK, _SCALE = 50707, 50708, 50713, 50714, 50718
_CROP_ORIGIN, _CROP_SIZE, _MATRIX, _NEUTRAL, _ILLUMINANT = 50719, 50720, 50721, 50728, 50778
_SIGNED_RATIONAL, _D65, _FLOATS, _LOSSY_JPEG, _DENOMINATOR = 10, 21, 3, 34892, 1_000_000
_PREVIEW = 1  # the bit of SUBFILE_TYPE

_OUTDATED = LAYOUT - {WHITE_LEVEL}
_OUTDATED |= {50712}  # the linearisation table, which LibRaw has applied
_OUTDATED |= {50974, 50975, 52547, 52553, 52554, 52555}  # interleaving, and the settings of JPEG XL
_OUTDATED |= {50781, 50972, 51111}  # the old counts' name and digests
_OUTDATED |= {50935, 51041}  # their noise
_OUTDATED |= set(range(50966, 50972))  # the previews
_OUTDATED |= {50973}  # the digest of an original file inside
_MORE_PROFILES = 50933  # offsets into the file


def check_writable(shot: Shot) -> None:
    """LibRaw changes the scale of some counts, and the fields about them would no longer hold."""
    if shot.directories:
        main, stored = shot.main_directory, shot.libraw.raw_image
        is_same = (shot.integers(main, _HEIGHT), shot.integers(main, _WIDTH)) == (
            (len(stored),),
            (len(stored[0]),),
        )
        is_same &= _FLOATS not in shot.integers(main, _SAMPLE_FORMAT)
        is_same &= _LOSSY_JPEG not in shot.integers(main, _COMPRESSION)
        cause = "" if is_same else "a DNG of floats, of lossy JPEG or of several exposures"
    elif shot.libraw.num_colors == 4:
        cause = "a sensor with four colours"
    else:
        sizes = shot.libraw.sizes
        cause = "" if shot.counts.shape[:2] == (sizes.height, sizes.width) else "a sensor with diagonal rows"
    if cause:
        raise PatchcodecError(f"{cause} cannot be written as DNG; write TIFF")


def written(shot: Shot) -> tuple[bytes, list[str]]:
    """The file, and notes on what it leaves out."""
    if shot.directories:
        counts, fields = np.atleast_3d(shot.libraw.raw_image), _own_fields(shot)
        counts = counts[..., : (shot.integers(shot.main_directory, _SAMPLES) or (1,))[0]]
        (kind,) = shot.integers(shot.main_directory, PHOTOMETRIC)
    else:
        counts, fields = np.atleast_3d(shot.counts), _new_fields(shot)
        kind = LINEAR if shot.pattern is None else MOSAIC
    order, (height, width, samples) = shot.order, counts.shape
    block = maker_note.relocated(with_root(b"", [field.moved() for field in fields], order), fields)
    block += bytes(len(block) % 2)
    data = np.ascontiguousarray(counts, f"{order}u2").data
    layout = [
        *(integer_field(tag, LONG, order, height) for tag in (_HEIGHT, _STRIP_ROWS)),
        *(integer_field(tag, SHORT, order, 1) for tag in (_COMPRESSION, _PLANAR)),
        integer_field(SUBFILE_TYPE, LONG, order, 0),
        integer_field(_WIDTH, LONG, order, width),
        integer_field(_BITS, SHORT, order, *[16] * samples),
        integer_field(PHOTOMETRIC, SHORT, order, kind),
        integer_field(_SAMPLES, SHORT, order, samples),
        integer_field(STRIP_OFFSETS, LONG, order, len(block)),
        integer_field(_STRIP_BYTES, LONG, order, data.nbytes),
    ]
    return with_root(block + data, [*Directories(block).fields, *layout], order), _notes(shot)


def _own_fields(shot: Shot) -> list[Field]:
    """The counts move into the first directory, in place of the preview that is usually there."""
    main = shot.main_directory
    fields = [*main, *(field for field in shot.directories[0] if not find(main, field.tag))]
    if not find(fields, WHITE_LEVEL):  # it followed from the number of bits
        samples = (shot.integers(main, _SAMPLES) or (1,))[0]
        fields.append(integer_field(WHITE_LEVEL, LONG, shot.order, *[shot.libraw.white_level] * samples))
    return [field for field in fields if field.tag not in _OUTDATED | {_MORE_PROFILES}]


def _new_fields(shot: Shot) -> list[Field]:
    """For a camera's own format: its EXIF, and what LibRaw knows of its sensor."""
    libraw, order, (rows, columns) = shot.libraw, shot.order, shot.crop
    samples = np.atleast_3d(shot.counts).shape[2]
    blacks = np.array(libraw.black_level_per_channel)
    camera = exif.camera(with_root(b"", [field.moved() for field in shot.description.fields], order))
    fields = [
        *shot.description.fields,
        Field(DNG_VERSION, BYTE, bytes([1, 4, 0, 0])),
        Field(_BACKWARD_VERSION, BYTE, bytes([1, 1, 0, 0])),
        Field(_CAMERA, ASCII, (camera or "Unknown camera").encode() + b"\0"),
        integer_field(exif.ORIENTATION, SHORT, order, shot.orientation),
        integer_field(WHITE_LEVEL, LONG, order, *[shot.saturation] * samples),
        integer_field(_CROP_ORIGIN, LONG, order, columns.start, rows.start),
        integer_field(_CROP_SIZE, LONG, order, columns.stop - columns.start, rows.stop - rows.start),
        _fractions(_SCALE, RATIONAL, order, [libraw.sizes.pixel_aspect, 1]),
    ]
    if shot.pattern is None:
        fields.append(integer_field(_BLACK, LONG, order, *blacks[:samples]))
    else:
        fields += [
            integer_field(_PATTERN_SIZE, SHORT, order, *shot.pattern.shape),
            Field(_PATTERN, BYTE, shot.colours.tobytes()),
            integer_field(_BLACK_SIZE, SHORT, order, *shot.pattern.shape),
            integer_field(_BLACK, LONG, order, *blacks[shot.pattern].ravel()),
        ]
    if libraw.num_colors > 1:
        fields += [
            _fractions(_MATRIX, _SIGNED_RATIONAL, order, _from_xyz(shot)),
            integer_field(_ILLUMINANT, SHORT, order, _D65),
            _fractions(_NEUTRAL, RATIONAL, order, 1 / shot.white_balance),
        ]
    return fields


def _from_xyz(shot: Shot) -> np.ndarray:
    if shot.from_xyz is not None:
        return shot.from_xyz
    daylight = np.array(shot.libraw.daylight_whitebalance[:3])
    daylight = daylight / daylight.min() if daylight.all() else shot.white_balance
    return np.linalg.inv(TO_XYZ @ shot.to_srgb) / daylight[:, None]


def _fractions(tag: int, type: int, order: str, values: np.ndarray | list[float]) -> Field:
    parts = [part for value in np.ravel(values) for part in (round(value * _DENOMINATOR), _DENOMINATOR)]
    return Field(tag, type, struct.pack(f"{order}{len(parts)}i", *parts))


def _notes(shot: Shot) -> list[str]:
    if not shot.directories:
        return [] if shot.description.fields else ["the RAW file's EXIF could not be read"]
    others = (fields for fields in shot.directories if fields is not shot.main_directory)
    notes = []
    if any(
        shot.integers(fields, SUBFILE_TYPE)[:1] not in ((_PREVIEW,), (0x10000 | _PREVIEW,))
        for fields in others
    ):
        notes.append("the DNG's other pictures, such as masks and depth maps, cannot be kept")
    if shot.dng_value(_MORE_PROFILES):
        notes.append("the DNG's further colour profiles cannot be kept")
    return notes
