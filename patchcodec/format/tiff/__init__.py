"""The entries of metadata from which a TIFF source is written again. docs/format.md specifies them."""

DESCRIPTION, LOOKS, FIELDS = "description", "tiff.looks", "tiff.fields"
SHELL, STRIPS = "tiff.shell", "tiff.strips"  # the two kinds of template
WHOLE_FILE = (SHELL, STRIPS, FIELDS)  # these fit only all the samples, at their full size
