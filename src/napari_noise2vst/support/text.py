"""Users' text in headers and tables."""


def as_text(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r", "\n", "'")) else text


def readable(name: str) -> str:
    """A file's name, whose bytes are taken for Latin-1 where they are not UTF-8."""
    return name.translate({0xDC00 + byte: byte for byte in range(128, 256)})
