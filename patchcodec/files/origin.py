"""The text that says how a picture's source was coded, so that a file much like it can be written."""

from typing import TYPE_CHECKING

from patchcodec.files import kinds
from patchcodec.format.provenance import Provenance

if TYPE_CHECKING:
    from patchcodec.files.picture import Coding, Picture

USUAL = b"PNG"  # an image file does not say this


def text_of(picture: "Picture") -> bytes:
    kind = picture.kind.replace(" ", "-")
    return " ".join([kind, *(f"{name}={value}" for name, value in picture.coding.items())]).encode()


def parse(text: bytes) -> tuple[str, "Coding"]:
    """The source's format and its settings. PNG stands in where they are not known."""
    kind, *words = text.decode("latin-1").split(" ")
    if (kind := kind.replace("-", " ")) not in kinds.READABLE:
        return USUAL.decode(), {}
    return kind, dict(word.partition("=")[::2] for word in words)


def kind_of(provenance: Provenance | None, is_stack: bool) -> str:
    """A stack file that does not say otherwise came from a TIFF."""
    text = provenance.coding if provenance else b""
    return "TIFF" if is_stack and not text else parse(text)[0]


def usual_suffix(provenance: Provenance | None, is_stack: bool) -> str:
    """Of what a file decodes to."""
    return ".tif" if is_stack and kind_of(provenance, is_stack) == "TIFF" else ".png"
