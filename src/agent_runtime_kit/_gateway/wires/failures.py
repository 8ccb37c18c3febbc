"""Classify an API's errors.

One set of rules serves every format, because a proxy passes one API's errors on in another's.
"""

import json
import re
import string
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..._values.result import ErrorKind
from ..._values.updates import VendorError, error_kind_of_status
from .fields import well_formed
from .waits import named_wait

_MAX_MESSAGE_LENGTH = 2000
_KEY_CHARACTERS = string.ascii_letters + string.digits + "-_.+/=~"

# These codes say more than the HTTP status that comes with them.
_CODES: Mapping[ErrorKind, tuple[str, ...]] = {
    ErrorKind.QUOTA: (
        "access_terminated",
        "api_key_spend_limit_exceeded",
        "billing_disabled",
        "billing_error",
        "billing_hard_limit_reached",
        "billing_not_active",
        "budget_exceeded",
        "credit_balance_exhausted",
        "enforced_spend_limit_reached",
        "exceeded_current_quota_error",
        "insufficient_quota",
        "organization_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
        "project_spend_limit_exceeded",
        "usage_limit_reached",
        "usage_not_included",
    ),
    ErrorKind.CONTEXT_OVERFLOW: (
        "context_length_exceeded",
        "exceed_context_size_error",
        "request_too_large",
    ),
    ErrorKind.REFUSAL: (
        "bio_policy",
        "content_filter",
        "content_policy_violation",
        "cyber_policy",
        "image_content_policy_violation",
        "inference_hook_denied",
        "invalid_prompt",
        "misalignment_policy_violation",
    ),
    ErrorKind.MODEL_NOT_FOUND: ("deploymentnotfound", "model_not_found", "model_not_supported"),
    ErrorKind.AUTHENTICATION: ("api_key_invalid", "invalid_api_key"),
    ErrorKind.RATE_LIMIT: ("servicequotaexceededexception", "throttlingexception"),
    ErrorKind.SERVER: (
        "flex_unavailable",
        "modelerrorexception",
        "modelstreamerrorexception",
        "overloaded_error",
        "policy_capacity_unavailable",
        "server_is_overloaded",
        "slow_down",
    ),
}

# An error inside a stream has no status of its own. These codes stand for one.
_STATUS_OF_CODE: Mapping[str, int] = {
    "validationexception": 400,
    "authentication_error": 401,
    "unauthenticated": 401,
    "accessdeniedexception": 403,
    "permission_denied": 403,
    "permission_error": 403,
    "not_found": 404,
    "not_found_error": 404,
    "resourcenotfoundexception": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "resource_exhausted": 429,
    "too_many_requests": 429,
}

_NO_CREDIT = (
    r"credit balance is too low|credits? (are|is) (depleted|exhausted)|out of (credits|extra usage)"
    r"|insufficient (balance|credits?|funds)|(extra usage is|usage credits are) required"
    r"|(reached|exceeded|hit) (its|your) [\w ]{0,40}(spend(ing)?|usage) (limit|cap)"
    r"|requires billing to be enabled"
)
_LONG_LIMIT = r"per[ -]day|(daily|weekly|monthly) [\w ]{0,20}(limit|quota)|spend(ing)? (limit|cap)"
_OVERFLOW = (
    r"(prompt|input) is too long|input token count|exceeds the maximum (number of tokens|length)"
    r"|context length|(exceeds?|exceeded) [\w' ]{0,30}(context (window|size|limit)|token limit)"
    r"|context (window|size) [\w ]{0,10}exceeded"
)
_BLOCKED = r"content (filtering|management) policy|violat\w+ (our|the) usage polic"
_NO_MODEL = (
    r"model is not supported when|model identifier is invalid|(invalid|unknown) model\b"
    r"|model ([`'\"]\S{1,200} )?(does not exist|not found)|is not a valid model"
)
# The Gemini API answers a bad key with HTTP 400.
_BAD_KEY = r"API key (not valid|expired)|invalid_grant"

# Where the status gives the first kind and the message matches, the error is of the second.
_WORDINGS: tuple[tuple[ErrorKind, str, ErrorKind], ...] = (
    (ErrorKind.RATE_LIMIT, f"{_NO_CREDIT}|{_LONG_LIMIT}", ErrorKind.QUOTA),
    (ErrorKind.AUTHENTICATION, _NO_CREDIT, ErrorKind.QUOTA),
    (ErrorKind.SERVER, _OVERFLOW, ErrorKind.CONTEXT_OVERFLOW),
    (ErrorKind.UNKNOWN, _NO_CREDIT, ErrorKind.QUOTA),
    (ErrorKind.UNKNOWN, _OVERFLOW, ErrorKind.CONTEXT_OVERFLOW),
    (ErrorKind.UNKNOWN, _BLOCKED, ErrorKind.REFUSAL),
    (ErrorKind.UNKNOWN, _BAD_KEY, ErrorKind.AUTHENTICATION),
    (ErrorKind.UNKNOWN, _NO_MODEL, ErrorKind.MODEL_NOT_FOUND),
)


@dataclass(frozen=True)
class _ApiError:
    """An error in any API's shape. Whatever has an unexpected type is left out."""

    message: str
    codes: tuple[str, ...]
    fields: Mapping[str, Any]
    details: list[Mapping[str, Any]]

    @classmethod
    def read(cls, body: object, type_name: str) -> "_ApiError":
        """Read JSON text, plain text or decoded JSON. AWS gives `type_name` beside the body."""
        text = body if isinstance(body, str) else ""
        with suppress(ValueError, RecursionError):
            body = json.loads(text)
        outer = next(iter(_objects(body)), {})
        fields = next(iter(_objects(outer.get("error")) or _objects(outer.get("detail"))), outer)
        details = _objects(fields.get("details"))
        said = [*map(fields.get, ("message", "Message", "detail", "error")), text]
        codes = [type_name, *map(fields.get, ("code", "type", "status"))]
        codes += [detail.get(key) for detail in details for key in ("reason", "error_code")]
        names = tuple(code.lower() for code in codes if isinstance(code, str) and code)
        message = next((each for each in said if isinstance(each, str) and each.strip()), None)
        return cls(shortened(message or ", ".join(names) or "no message"), names, fields, details)

    def implied_status(self) -> int | None:
        for key in ("code", "status", "status_code"):
            if isinstance(status := self.fields.get(key), int) and 400 <= status < 600:
                return status
        for code in self.codes:
            if code in _STATUS_OF_CODE:
                return _STATUS_OF_CODE[code]
        return 400 if any(code.startswith("invalid_") for code in self.codes) else None

    def exceeds_long_quota(self) -> bool:
        """Google words all quotas alike. Only these details tell a day's from a minute's."""
        violations = (
            each for detail in self.details for each in _objects(detail.get("violations"))
        )
        return any(
            isinstance(name := each.get("quotaId"), str) and "PerDay" in name for each in violations
        )


def http_failure(status: int, headers: Mapping[str, str], body: str) -> VendorError:
    error = _ApiError.read(body, headers.get("x-amzn-errortype", "").partition(":")[0])
    kind = _kind(status, error)
    # A Claude subscription's limit differs from a rate limit only in this header.
    if status == 429 and headers.get("anthropic-ratelimit-unified-status") == "rejected":
        kind = ErrorKind.QUOTA
    elif kind is ErrorKind.UNKNOWN and should_retry(headers):
        kind = ErrorKind.SERVER
    wait = named_wait(headers, error.fields, error.details, error.message)
    return VendorError(kind, f"HTTP {status}: {error.message}", retry_after=wait)


def stream_failure(body: object, type_name: str = "") -> VendorError:
    """Classify an error that came with a good status."""
    error = _ApiError.read(body, type_name)
    status = error.implied_status()
    kind = _kind(status, error)
    # The API had accepted the request, so an error that says nothing more is its own.
    if status is None and kind is ErrorKind.UNKNOWN:
        kind = ErrorKind.SERVER
    wait = named_wait({}, error.fields, error.details, error.message)
    return VendorError(kind, error.message, retry_after=wait)


def should_retry(headers: Mapping[str, str]) -> bool | None:
    return {"true": True, "false": False}.get(headers.get("x-should-retry", "").lower())


def shortened(text: str) -> str:
    """Bound an API's words. The cut falls between words: half a secret would escape redaction."""
    text = text.strip()
    if len(text) > _MAX_MESSAGE_LENGTH:
        text = text[:_MAX_MESSAGE_LENGTH].rstrip(_KEY_CHARACTERS) + "[cut]"
    return well_formed(text)


def _kind(status: int | None, error: _ApiError) -> ErrorKind:
    if status == 402 or error.exceeds_long_quota():
        return ErrorKind.QUOTA
    by_code = (kind for kind, codes in _CODES.items() if any(c in codes for c in error.codes))
    kind = next(by_code, error_kind_of_status(status))
    for general, wording, specific in _WORDINGS:
        if kind is general and re.search(wording, error.message, re.IGNORECASE):
            return specific
    return kind


def _objects(value: object) -> list[Mapping[str, Any]]:
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, dict)]
