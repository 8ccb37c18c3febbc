"""Takes the credentials out of a settings file. One that has none comes back unchanged."""

import json
import re
import tomllib
from xml.etree import ElementTree

_SECRET = (
    r"token|passw|pass\b|passphrase|pwd\b|secret|credential|auth(?!or(?!ization))|cookie"
    r"|(?<!signing)key\b|header|helper"
)
SECRET_NAMES = re.compile(f"(?i){_SECRET}")
# The user's keys are hidden, so nothing can be signed.
USER_NAMES = re.compile(f"(?i){_SECRET}|gpgsign")
# A proxy of the user's would replace the one that leads to `allowed_hosts`.
OFFLINE_USER_NAMES = re.compile(rf"{USER_NAMES.pattern}|\b(https?[-_]?)?prox(y|ies)\b")

_URL = re.compile(r"\b[a-z][a-z0-9+.-]{0,30}://\S*")
_IN_URLS = re.compile(
    r"""(?ix) (?: (?<=http://) | (?<=https://) ) [^/\s"']* @  # A user's name alone may be a token.
    | (?<=://) [^/\s"':@]* : [^/\s"']* @
    | (?<=[?&]) [\w-]{0,40} (?:token|key|secret|password|signature|sig) = [^&\s"']*
    | (?<=/) t/[\w-]{20,}/  # conda's
    """
)
_SECTION = re.compile(r'\s*\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\]')
_LINE = re.compile(r"(?:\\\r?\n|[^\n])*\n?")


def scrub(name: str, content: bytes, names: re.Pattern[str] = SECRET_NAMES) -> bytes:
    """Drop the settings with these names, and the credentials in addresses."""
    text = content.decode(errors="surrogateescape")
    try:
        if name.endswith((".toml", "cargo/config")):
            text = _toml(text, names)
        elif name.endswith(".xml"):
            text = _xml(text, names)
        else:
            text = "".join(_line(line, names) for line in _LINE.findall(text))
    except (ValueError, ElementTree.ParseError, RecursionError):
        return b""
    return _IN_URLS.sub("", text).encode(errors="surrogateescape")


def _line(line: str, names: re.Pattern[str]) -> str:
    section = found[0] if (found := _SECTION.match(line)) else ""
    name = _URL.sub("", line[len(section) :].partition("=")[0])
    return (section and f"{section}\n") if names.search(name) else line


def _toml(text: str, names: re.Pattern[str]) -> str:
    def settings(table: dict[str, object]) -> list[str]:
        return [
            f"{spell(name)} = {spell(value)}"
            for name, value in table.items()
            if isinstance(value, dict) or not names.search(name)
        ]

    def spell(value: object) -> str:
        if isinstance(value, dict):
            return f"{{ {', '.join(settings(value))} }}"
        if isinstance(value, list):
            return f"[{', '.join(map(spell, value))}]"
        return json.dumps(value, ensure_ascii=False, default=str)

    if not names.search(text):
        return text
    return "".join(f"{line}\n" for line in settings(tomllib.loads(text)))


def _xml(text: str, names: re.Pattern[str]) -> str:
    if not (names.search(text) or "<server" in text):
        return text
    root = ElementTree.fromstring(text)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.clear()
    for element in root.iter():
        element[:] = [e for e in element if e.tag != "servers" and not names.search(e.tag)]
    return ElementTree.tostring(root, encoding="unicode")
