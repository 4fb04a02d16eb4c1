"""Users' text in CSV cells."""


def as_text(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r", "\n", "'")) else text
