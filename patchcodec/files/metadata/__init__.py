"""The blocks of metadata that image formats share, and the edits that we make to them."""

Metadata = dict[str, bytes]  # the entries are specified in docs/format.md


def tidy(metadata: Metadata) -> Metadata:
    """Without empty entries, and in a fixed order."""
    return {name: metadata[name] for name in sorted(metadata) if metadata[name]}
