"""The blocks of metadata that image formats share, and the edits that we make to them."""
