"""Measuring codecs and denoisers, and the pages that show what was found."""
