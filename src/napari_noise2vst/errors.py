"""The errors that users are meant to read."""


class InputError(ValueError):
    """Something given cannot be used; the message names the value and the remedy."""


class FitMismatchError(InputError):
    """A fit was made for other channels or other noise than the image has."""


class IncompleteFileError(InputError):
    """A file holds fewer pixels than its header promises."""


class WeightsError(OSError):
    """A published network's file is missing or unusable."""


class NoWorkersError(ConnectionError):
    """A cluster has no worker left."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch raises RuntimeErrors, whose words differ with the device."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    said = str(error).lower() * isinstance(error, RuntimeError)
    # That is all that the CPU's convolutions say.
    is_a_convolution = said == "could not create a primitive"
    return isinstance(error, MemoryError) or is_a_convolution or any(one in said for one in words)


def explained(error: Exception) -> str:
    """Any error, for the user."""
    if is_out_of_memory(error):
        return (
            "The computer ran out of memory; nothing is wrong with the image. Close other "
            "programs, ask for more memory, or denoise a part of it."
        )
    if isinstance(error, InputError | OSError):
        return str(error)
    return f"Failed with {type(error).__name__}: {error}"
