"""The errors that users are meant to read."""


class InputError(ValueError):
    """Something given cannot be used; the message names the value and the remedy."""


class FitMismatchError(InputError):
    """A fit was made for other channels or other noise than the image has."""


class IncompleteFileError(InputError):
    """A file holds fewer pixels than its header promises."""


class WeightsError(OSError):
    """A published network's file is missing or unusable."""
