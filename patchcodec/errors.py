"""The package's exceptions."""

MODEL_SUFFIX = ".pcamodel"  # a model is looked for under its id and this


class PatchcodecError(Exception):
    """Bad data or bad options. The message is one line that names the cause."""


class DamagedError(PatchcodecError):
    """A file is cut short or breaks the rules of its format, as opposed to holding what we cannot handle."""


class TooLargeError(PatchcodecError):
    """Something is past one of the stated limits."""


class MissingModelError(PatchcodecError):
    """An image needs a model that was not given."""

    def __init__(self, model_id: str) -> None:
        super().__init__(model_id)
        self.model_id = model_id

    def __str__(self) -> str:
        name = self.model_id + MODEL_SUFFIX
        return f"this image needs the model file {name}: put it beside the image or name it"
