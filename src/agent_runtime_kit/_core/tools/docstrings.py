"""Split a docstring in Google, NumPy or Sphinx style into its text and its notes on parameters."""

import re
import textwrap

_HEADING = r"(?:Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments)"
_MORE = r"(?:\n+[ \t]+.*)*"
_GOOGLE = re.compile(rf"^{_HEADING}:[ \t]*({_MORE})", re.MULTILINE)
_GOOGLE_ENTRY = re.compile(rf"^(\w+)[ \t]*(?:\(.*?\))?[ \t]*:(.*{_MORE})", re.MULTILINE)
_NUMPY = re.compile(rf"^{_HEADING}\n-+\n((?s:.*?))(?=^\S.*\n-+$|\Z)", re.MULTILINE)
_NUMPY_ENTRY = re.compile(rf"^(\w+(?:, \w+)*)[ \t]*(?::.*)?$({_MORE})", re.MULTILINE)
_SPHINX_ENTRY = re.compile(rf"^:param (?:[^:\n]* )?(\w+):(.*{_MORE})\n?", re.MULTILINE)
_SPHINX_TYPE = re.compile(r"^:type \w+:.*\n?", re.MULTILINE)


def read_docstring(doc: str) -> tuple[str, dict[str, str]]:
    entries = _SPHINX_ENTRY.findall(doc)
    doc = _SPHINX_TYPE.sub("", _SPHINX_ENTRY.sub("", doc))
    for section, entry in ((_GOOGLE, _GOOGLE_ENTRY), (_NUMPY, _NUMPY_ENTRY)):
        for match in section.finditer(doc):
            if found := entry.findall(textwrap.dedent(match[1])):
                entries += found
                doc = doc.replace(match[0], "")
    notes = {name: " ".join(text.split()) for names, text in entries for name in names.split(", ")}
    return re.sub(r"\n{3,}", "\n\n", doc).strip(), notes
