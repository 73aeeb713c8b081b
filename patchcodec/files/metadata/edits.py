"""What has to happen to metadata when a picture is turned, cropped, changed or stripped."""

import re

from patchcodec.files.metadata import (
    Metadata,
    attachments,
    exif,
    faces,
    photoshop,
    resolution,
    segments,
    tidy,
)
from patchcodec.files.metadata.directory import UNDEFINED, Directories, Field
from patchcodec.files.picture import Picture
from patchcodec.format.tiff import LOOKS

# The entries that say how samples are to be shown, and nothing about who made them, where or when.
_LOOK = ("icc", "cICP", "mDCV", "cLLI", "sRGB", "gAMA", "cHRM", "sBIT", "bKGD", "max", "extra", LOOKS)

# For each EXIF orientation, the steps to upright: transpose, then reverse rows, then reverse columns.
_STEPS = {
    1: (False, False, False),
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
REGION, SMALLER = "a region", "a smaller picture"
_UNDOING = {6: 8, 8: 6}  # the others undo themselves
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation\s*(?:=\s*["']|>)\s*)([1-8])""")
_XMP_THUMBNAILS = re.compile(rb"<(xmp|xap):Thumbnails\b.*?(</\1:Thumbnails>|\Z)", re.DOTALL)
_XMP_PICTURE = re.compile(rb"G(Image|Depth):Data")
_PHOTOSHOP_LAYERS = (37724,)
_NO_LAYERS = b"Adobe Photoshop Document Data Block\0"
_PLACE_ON_MAP = (33550, 33922, 34264, 50844)  # scale, tie points, matrix and camera model


def orientation_of(metadata: Metadata) -> int:
    stated = Directories(metadata.get("exif", b"")).integer(exif.ORIENTATION)
    if stated is None and (found := _XMP_ORIENTATION.search(metadata.get("xmp", b""))):
        stated = int(found[2])
    return stated if stated in _STEPS else 1


def set_orientation(metadata: Metadata, orientation: int) -> None:
    metadata["exif"] = exif.with_orientation(metadata.get("exif", b""), orientation)
    metadata["xmp"] = _XMP_ORIENTATION.sub(rb"\g<1>%d" % orientation, metadata.get("xmp", b""))


def make_upright(picture: Picture) -> None:
    """Turn the pixels as the orientation tag asks, and reset the tag."""
    orientation = orientation_of(picture.metadata)
    if orientation == 1:
        return
    _turn(picture, orientation)
    set_orientation(picture.metadata, 1)
    drop_previews(picture.metadata)
    # Appended pictures and tagged faces stay as the camera held them, so a JPEG will have to turn back.
    if picture.metadata.get("tail") or b"mwg-rs:Regions" in picture.metadata["xmp"]:
        picture.metadata["turn"] = b"%d" % orientation


def turn_back(picture: Picture) -> None:
    """Undo `make_upright`, if it asked for that."""
    orientation = int(picture.metadata.pop("turn", 1))
    if orientation != 1:
        _turn(picture, _UNDOING.get(orientation, orientation))
        set_orientation(picture.metadata, orientation)


def turn_faces(metadata: Metadata) -> None:
    """For a picture that stays upright: move the boxes of tagged faces to where the faces now are."""
    if (orientation := int(metadata.pop("turn", 1))) in _STEPS and "xmp" in metadata:
        metadata["xmp"] = faces.turned(metadata["xmp"], *_STEPS[orientation])


def _turn(picture: Picture, orientation: int) -> None:
    transpose, reverse_rows, reverse_columns = _STEPS[orientation]
    pixels, metadata = picture.pixels, picture.metadata
    if transpose:
        pixels = pixels.swapaxes(0, 1)
        swapped = exif.with_densities_swapped(metadata.get("exif", b""))
        metadata["exif"] = exif.with_size(swapped, pixels.shape[1], pixels.shape[0])
        if old := resolution.parse(metadata.get("res", b"")):
            metadata.update(resolution.entry(old.y, old.x, old.unit))
    picture.pixels = pixels[:: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1]


def drop_previews(metadata: Metadata) -> None:
    """Remove the small copies of the picture, which would go on showing the old pixels."""
    metadata["exif"] = exif.without_thumbnail(metadata.get("exif", b""))
    metadata["8bim"] = photoshop.without_thumbnails(metadata.get("8bim", b""))
    metadata["xmp"] = _XMP_THUMBNAILS.sub(
        lambda found: b"" if found[2] else found[0], metadata.get("xmp", b"")
    )
    attachments.drop_previews(metadata)


def _drop_fields(picture: Picture, tags: tuple[int, ...], note: str) -> None:
    block = picture.metadata.get("exif", b"")
    if (rest := exif.erased(block, tags)) != block:
        picture.metadata["exif"] = rest
        picture.notes.append(note)


def drop_layers(picture: Picture, target: str) -> None:
    """Photoshop opens a TIFF's layers in place of its picture. Elsewhere they would only travel unseen."""
    _drop_fields(picture, _PHOTOSHOP_LAYERS, f"{target} cannot keep the Photoshop layers")


def without_layers(metadata: Metadata) -> Metadata:
    """The field stays, with no layers in it, so that an output which lacks them still says so."""
    block = metadata.get("exif", b"")
    if (rest := exif.erased(block, _PHOTOSHOP_LAYERS)) == block:
        return metadata
    return metadata | {"exif": exif.with_fields(rest, [Field(_PHOTOSHOP_LAYERS[0], UNDEFINED, _NO_LAYERS)])}


def _drop_embedded_pictures(picture: Picture, what: str) -> None:
    """Android's portraits hold the whole unblurred picture, and its depth map, in extended XMP."""
    found = list(segments.segments(picture.metadata.get("jpeg", b"")))
    extended = b"".join(s.payload for s in found if s.payload.startswith(segments.EXTENDED_XMP))
    if _XMP_PICTURE.search(extended):
        others = (s for s in found if not s.payload.startswith(segments.EXTENDED_XMP))
        picture.metadata["jpeg"] = b"".join(segments.pack(s.marker, s.payload) for s in others)
        picture.notes.append(f"{what} cannot keep the pictures inside the extended XMP")


def fit_to_crop(picture: Picture, what: str = REGION) -> None:
    """Remove what shows the whole picture from the metadata of a part of it, or of a smaller copy."""
    metadata = picture.metadata
    drop_previews(metadata)
    drop_layers(picture, what)
    _drop_fields(picture, _PLACE_ON_MAP, f"{what} cannot keep the place on the map (GeoTIFF)")
    _drop_embedded_pictures(picture, what)
    picture.notes += [f"{what} cannot keep {name}" for name in attachments.names(metadata)]
    if what == REGION:
        metadata["xmp"] = faces.without_regions(metadata["xmp"])
    else:
        turn_faces(metadata)
    height, width = picture.pixels.shape[:2]
    metadata.update(
        exif=exif.with_size(metadata["exif"], width, height), tail=b"", mpf=b"", turn=b"", pngtail=b""
    )


def stripped(metadata: Metadata) -> Metadata:
    """Only what decides the look of an upright picture."""
    kept = {name: metadata[name] for name in _LOOK if name in metadata} | attachments.gain_map_only(metadata)
    if stated := resolution.stated(metadata):
        kept |= resolution.entry(*stated)
    if "icc" not in kept:
        kept["exif"] = exif.colour_space_only(metadata.get("exif", b""))
    if "palette" not in metadata and (nodata := exif.nodata(metadata.get("exif", b""))) is not None:
        kept["exif"] = exif.with_nodata(kept.get("exif", b""), nodata)
    gdal = exif.text(metadata.get("exif", b""), exif.GDAL_METADATA)
    kept["exif"] = exif.with_scaling(kept.get("exif", b""), gdal)
    return tidy(kept)


def stripped_as_stored(metadata: Metadata) -> Metadata:
    """The same for pixels that were not turned, which need their orientation too."""
    kept = stripped(metadata)
    set_orientation(kept, orientation_of(metadata))
    return tidy(kept)
