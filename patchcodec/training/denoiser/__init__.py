"""Making the denoiser's shipped weights: `python -m patchcodec.training.denoiser`."""
