"""A model that can be kept in a file."""

import os
from pathlib import Path
from typing import Self

from patchcodec.files.atomic import write_atomic
from patchcodec.format import model
from patchcodec.limits import MAX_MODEL_BYTES


class Model(model.Model):
    """What `train` returns, and what `encode` and `decode` take as `model`. Images name it by its `id`."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with Path(path).open("rb") as file:
            return cls(file.read(MAX_MODEL_BYTES + 1))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomic(path, self.to_bytes())
