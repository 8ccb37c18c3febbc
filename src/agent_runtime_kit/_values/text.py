"""Text on its way in from a user's file, and on its way out to a vendor."""


def saved_text(data: bytes, errors: str = "strict") -> str:
    """Return a file's text with plain line ends, or raise a `ValueError` that says why not."""
    try:
        text = data.decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise ValueError(f"line {line} is not valid UTF-8. Save it as UTF-8.") from None
    if "\0" in text:
        raise ValueError("it has NUL characters, as a file in UTF-16 does. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def sendable(text: str) -> str:
    """Spell out lone surrogates, which no vendor's connection carries.

    Python puts them in the name of a file that is not UTF-8, and so in errors about that file.
    """
    return text.encode(errors="backslashreplace").decode()
