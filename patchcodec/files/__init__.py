"""Image files: reading, writing, their metadata, and batches of them."""
