"""The vendor's release notes, from the SDK's own GitHub repository and nowhere else."""

import os
import re
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, TypeAdapter, ValidationError

from ..sdks import Release
from ..stage import StageError

_PAGE_SIZE = 100
_MAX_PAGES = 10
_MAX_PAGE_BYTES = 64 * 2**20
_MAX_NOTE_LENGTH = 8000


@dataclass(frozen=True)
class Note:
    tag: str
    text: str


@dataclass(frozen=True)
class Notes:
    repository: str
    entries: list[Note]
    complete: bool
    """Both ends of the span were found, so that nothing between them was missed."""


class _GitHubRelease(BaseModel):
    tag_name: str
    body: str | None = None

    def version_of(self, package: str) -> Version | None:
        try:
            return Version(re.sub(rf"^(rust-|python-|{package}@)", "", self.tag_name))
        except InvalidVersion:
            return None


class _NoRedirects(HTTPRedirectHandler):
    """A redirect leads to another repository or host, and would take the token along."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def fetch_notes(pinned: Release, candidate: Release) -> Notes:
    """Return the notes of the releases after the older of the two, up to the newer."""
    repository = candidate.sdk.repository
    low, high = sorted([pinned.version, candidate.version])
    entries: list[Note] = []
    seen: set[Version] = set()
    for number in range(1, _MAX_PAGES + 1):
        page = _page(repository, number)
        for release in page:
            if version := release.version_of(candidate.sdk.package):
                seen.add(version)
                if version == high or (low < version < high and not version.is_prerelease):
                    entries.append(Note(release.tag_name, _shortened(release.body or "")))
        if low in seen or len(page) < _PAGE_SIZE:
            break
    if not entries:
        raise StageError(f"No release after {low} and up to {high} was found in {repository}.")
    return Notes(repository, entries, complete={low, high} <= seen)


def _page(repository: str, number: int) -> list[_GitHubRelease]:
    api = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise StageError("The GitHub token holds characters that no token has. Set it again.")
    url = f"{api.rstrip('/')}/repos/{repository}/releases?per_page={_PAGE_SIZE}&page={number}"
    headers = {"Accept": "application/vnd.github+json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    try:
        with build_opener(_NoRedirects).open(Request(url, headers=headers), timeout=60) as reply:
            return TypeAdapter(list[_GitHubRelease]).validate_json(reply.read(_MAX_PAGE_BYTES))
    except HTTPError as error:
        error.close()
        raise StageError(_refusal(error.code, repository, bool(token))) from None
    except ValidationError:
        raise StageError(f"GitHub's answer for {repository} is no list of releases.") from None
    except (OSError, HTTPException, ValueError) as error:
        raise StageError(f"GitHub could not be reached: {error}") from None


def _refusal(status: int, repository: str, has_token: bool) -> str:
    if status == 401 and has_token:
        return "GitHub rejected the token (HTTP 401). Renew or unset GH_TOKEN and GITHUB_TOKEN."
    if status in (403, 429):
        fix = "The token was rejected, or is over its limit" if has_token else "Set GH_TOKEN"
        return f"GitHub refused the request (HTTP {status}). {fix}."
    if 300 <= status < 400:
        return f"{repository} redirects elsewhere (HTTP {status}). If it has moved, edit sdks.py."
    return f"GitHub answered HTTP {status} for {repository}."


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_NOTE_LENGTH else f"{text[:_MAX_NOTE_LENGTH]}\n[shortened]"
