"""The kernels of the patch layer and of the filter. FROZEN: only their speed may change."""
