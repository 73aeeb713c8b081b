"""Principal component analysis, and two classic uses of it: eigenimages and the axes of a shape."""

from patchcodec.pca.estimator import PCA

__all__ = ["PCA"]
