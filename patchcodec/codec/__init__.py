"""The codec: arrays to bytes and back."""
