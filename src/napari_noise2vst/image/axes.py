"""Axis letters: checking those given, and guessing those that are not."""

from collections.abc import Collection, Sequence

from napari_noise2vst.errors import InputError

UNKNOWN = "?"
MOST_GUESSED_CHANNELS = 8
_MOST_CHANNELS_LAST, _PLANE_OVER_CHANNELS = 60, 4
_SPARE = "ZTPABDEFGHJKLMNOUVW"
MEANINGS = {"T": "time", "Z": "Z", "C": "channel", "Y": "Y", "X": "X", "S": "RGB", "P": "position"}
_WORDS = {
    "T": ("t", "time", "frame", "frames", "timepoint"),
    "C": ("c", "ch", "channel", "channels"),
    "Z": ("z", "slice", "slices", "depth", "plane"),
    "Y": ("y", "row", "rows", "height"),
    "X": ("x", "col", "column", "columns", "width"),
    "P": ("p", "position", "positions"),
    "S": ("s", "rgb", "rgba"),
}


def named_axes(labels: Sequence[object]) -> str:
    """The letters that `labels` stand for, with "?" where one says nothing or is repeated."""
    by_word = {word: letter for letter, words in _WORDS.items() for word in words}
    letters = [by_word.get(str(label).strip().lower(), UNKNOWN) for label in labels]
    return "".join(letter if letters.count(letter) == 1 else UNKNOWN for letter in letters)


def check_axes(axes: str, shape: Sequence[int]) -> str:
    """`axes` in capitals, if it can describe `shape`."""
    example = f"such as axes={guess_axes(shape)!r}"
    if not isinstance(axes, str) or not (axes.isascii() and axes.isalpha()):
        raise InputError(f"axes={axes!r} is not a string of letters. Give one, {example}.")
    if len(axes) != len(shape):
        raise InputError(
            f"axes={axes!r} names {len(axes)} dimensions but the image's shape {tuple(shape)} "
            f"has {len(shape)}. Give one letter for each, {example}."
        )
    letters = axes.upper()
    if repeated := [letter for letter in letters if letters.count(letter) > 1]:
        raise InputError(f"axes={axes!r} has {repeated[0]} twice. Use each letter once, {example}.")
    if not {"Y", "X"} <= set(letters):
        raise InputError(f"axes={axes!r} lacks Y or X. Name the plane with both, {example}.")
    return letters


def _are_channels_last(rows: int, columns: int, last: int) -> bool:
    """Spectral and multiplexed images are far more often this shape than strips of a series."""
    return last <= _MOST_CHANNELS_LAST and _PLANE_OVER_CHANNELS * last <= min(rows, columns)


def guess_axes(shape: Sequence[int], known: str | None = None) -> str:
    """Letters for `shape`, keeping those of `known` that are not "?".

    A short axis is taken as channels: separate transforms for planes that could have shared one
    cost a little time, while one transform for different channels gives a wrong result.
    """
    letters = list(known or UNKNOWN * len(shape))

    def unnamed(longer_than: int = 0) -> list[int]:
        return [i for i, size in enumerate(shape) if letters[i] == UNKNOWN and size > longer_than]

    sides = [shape[index] for index in unnamed(MOST_GUESSED_CHANNELS)]
    if len(sides) > 2 and not set("CSYX") & set(letters) and _are_channels_last(*sides[-3:]):
        letters[unnamed(MOST_GUESSED_CHANNELS)[-1]] = "C"
    wanted = [letter for letter in "XY" if letter not in letters]
    for threshold in (MOST_GUESSED_CHANNELS, 1, 0):
        if len(candidates := unnamed(threshold)) >= len(wanted):
            for letter, index in zip(wanted, reversed(candidates), strict=False):
                letters[index] = letter
            break
    short = [index for index in reversed(unnamed(1)) if shape[index] <= MOST_GUESSED_CHANNELS]
    if short and not {"C", "S"} & set(letters):
        letters[min(short, key=lambda index: shape[index])] = "C"
    spare = (letter for letter in _SPARE if letter not in letters)
    for index in [*reversed(unnamed(1)), *(i for i in reversed(unnamed()) if shape[i] <= 1)]:
        letters[index] = next(spare, UNKNOWN)
    return "".join(letters)


def by_steps(guessed: str, stepped: Collection[str]) -> str:
    """Guessed axes, of which one becomes Z or T if a step along that is known."""
    for letter in (one for one in "ZT" if one in stepped and one not in guessed):
        free = (one for one in "ZTC" if one in guessed.rstrip("C") and one not in stepped)
        guessed = guessed.replace(next(free, UNKNOWN), letter)
    return guessed


def in_words(axes: str, shape: Sequence[int]) -> str:
    pairs = zip(axes, shape, strict=True)
    return ", ".join(f"{MEANINGS.get(axis, axis)} ({size})" for axis, size in pairs)
