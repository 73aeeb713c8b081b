"""The values of options that the commands' help needs, without loading what they are for."""

DEFAULT_QUALITY = 70
DEFAULT_EFFORT = 4
ORIGINAL = "original"  # in place of a target's suffix: the format of the picture's source
