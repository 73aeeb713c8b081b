"""What samples are: valid or not, a mosaic, a drawing, noise. The encoder and the denoiser share this."""
