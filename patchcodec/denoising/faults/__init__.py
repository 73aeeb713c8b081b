"""A sensor's faults, which are repaired before its noise is measured: hot pixels and stripes."""
