"""One module or package for each image format.

`read(stream, admit) -> Picture` reads a file. `write(picture, threads) -> bytes` follows `picture.coding`,
and takes out of `picture.metadata` what it stores, so that its caller can name what is left. Some formats
also have `stripped(data)`, which leaves the coded pixels as they are.

Most pictures have no metadata, and a command starts sooner without the modules for it. So those, like
Pillow, are imported where they are needed on the paths of PNG and JPEG.
"""

import contextlib
import re
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from patchcodec.errors import DamagedError, PatchcodecError

_UNSUPPORTED = r"(?i)unsupported|not (supported|implemented)"  # how libraries say that a file is beyond them


def module_for(kind: str) -> ModuleType:
    return import_module(f"{__name__}.{kind.lower().replace(' ', '')}")


@contextlib.contextmanager
def reading(kind: str) -> Iterator[None]:
    """Each library has exceptions of its own for a bad file, and stumbles into others. Within this, ours."""
    try:
        yield
    except (PatchcodecError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, NotImplementedError) or re.search(_UNSUPPORTED, str(error)):
            raise PatchcodecError(f"this {kind} file is of a kind that is not supported ({error})") from error
        raise DamagedError(f"this {kind} file is damaged or cut short ({error})") from error
