"""Text on its way in from a user's file, and on its way out to a vendor."""

SAVE_AS_UTF8 = "Save it as UTF-8"


def saved_text(data: bytes) -> str:
    """Return a file's text with plain line ends, or raise a `ValueError` that says why not."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise ValueError(f"line {line} is not valid UTF-8. {SAVE_AS_UTF8}.") from None
    if "\0" in text:
        raise ValueError(f"it has NUL characters, as a file in UTF-16 does. {SAVE_AS_UTF8}.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def sendable(text: str) -> str:
    """Spell out lone surrogates, which no vendor's connection carries.

    Python puts them in the name of a file that is not UTF-8, and so in errors about that file.
    """
    return text.encode(errors="backslashreplace").decode()
