"""What a task's requests would cost as input, with the API's prompt cache."""

import json
import os

_BYTES_PER_TOKEN = 4
_CACHE_READ = 0.1
_CACHE_WRITE = {"claude": 1.25}
# Each format's parts, in the order in which its cache takes them.
_PARTS = ("tools", "system", "instructions", "systemInstruction", "messages", "input", "contents")


def priced_tokens(vendor, requests):
    """Count in uncached input tokens. What repeats the start of the request before is cached."""
    total, before = 0.0, ""
    for request in requests:
        prompt = "".join(_text(request.body.get(name, "")) for name in _PARTS)
        cached = len(os.path.commonprefix([before, prompt]))  # noqa: RUF071
        total += cached * _CACHE_READ + (len(prompt) - cached) * _CACHE_WRITE.get(vendor, 1)
        before = prompt
    return total / _BYTES_PER_TOKEN


def _text(value):
    """Leave out the syntax, and what the cache ignores: its own marks, and a billing header."""
    match value:
        case {"text": str(text)} if text.startswith("x-anthropic-billing-header"):
            return ""
        case {"type": "text", "text": str(text)}:  # A message may have it as a plain string later.
            return text
        case dict():
            return "".join(
                key + _text(part) for key, part in sorted(value.items()) if key != "cache_control"
            )
        case list():
            return "".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value)
