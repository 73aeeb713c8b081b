"""`patchcodec view`: a small server on this machine, and the page that it shows."""
