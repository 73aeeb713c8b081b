"""Compiled building blocks that know nothing of files or options."""
