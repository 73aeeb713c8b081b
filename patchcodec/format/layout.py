"""The constants of the format; docs/format.md says what each one means to a decoder."""

BLOCK = 24
SIZES = (24, 12, 6)  # of a patch, by level
LEVELS = len(SIZES)
CELL = 6  # the smallest patch: decisions are kept per cell
BLOCK_CELLS = BLOCK // CELL
MIN_TILE_BLOCKS, MAX_TILE_BLOCKS = 2, 64
PLANES = 3

# Plane samples split the image's nominal range into 2048 parts, with room to spare for outliers.
PLANE_RANGE = 2048
SAMPLE_LIMIT = 8191
WEIGHT_BITS = 12  # fraction bits of every matrix in a model

# Logarithms are to base 2 with 8 fraction bits. A step is held as the logarithm of 256 times its size.
OCTAVE = 256
MIN_STEP = 9 * OCTAVE
MAX_STEP = 22 * OCTAVE - 1
USUAL_STEP = 14 * OCTAVE
BLOCK_STEP_UNIT = 48
BLOCK_STEP_CHOICES = 16
TILT_BITS = 6
TYPICAL_COARSENESS = 600  # of the components that hold most of the error

CONTEXT_LINES = 3
CALM_RANK = 8  # a predictor uses no more directions where the whole context is within a step of its base
SIDE_FEATURES = 24
MAX_CLASSES = 511
MAX_WIDTH = 512  # of any layer of a patch network

# What the coefficients so far say about the next is kept in a few units of memory.
MEMORY = 16
MEMORY_BITS = 10
BINS = 64  # of the expected size of a coefficient, and of the odds of stopping
BINS_PER_OCTAVE = 6
UNSHIFTED_BINS = 27  # from here on, each octave sends one more low bit of a magnitude uncoded
POSITION_GROUPS = 3
SYMBOLS = 16
MAGNITUDE_TABLES = POSITION_GROUPS * 2 * BINS
PROBABILITY_BITS = 15
CERTAIN = 1 << PROBABILITY_BITS
MAX_INDEX = 16383

# The trellis of the quantiser: the next state after an even and after an odd index.
NEXT_STATE = ((0, 2), (7, 5), (1, 3), (6, 4), (2, 0), (5, 7), (3, 1), (4, 6))

FILTER_CHOICES = 4  # 0 is no filter
FILTER_INPUTS = 18
FILTER_REACH = BLOCK  # in pixels, at most
FILTER_GAIN_BITS = 3  # hidden layers hold this many more fraction bits than the planes
FULL_STRENGTH = 8
MAX_FILTER_WIDTH = 128


def context_length(size: int) -> int:
    """A corner, and two arms that each reach half a patch past its end."""
    return CONTEXT_LINES * (CONTEXT_LINES + 3 * size)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
