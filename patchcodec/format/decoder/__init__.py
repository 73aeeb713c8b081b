"""From a file's layers to its samples."""
