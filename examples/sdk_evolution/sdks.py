"""The SDKs that the project depends on, and the releases that can be judged."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version


@dataclass(frozen=True)
class Sdk:
    vendor: str
    package: str
    module: str
    repository: str
    """On GitHub. Stated here, so that a release's own metadata cannot point elsewhere."""
    has_protocol: bool = False

    @property
    def adapter(self) -> Path:
        return Path("src/agent_runtime_kit/adapters", self.vendor)

    @property
    def tests(self) -> Path:
        return Path("tests/adapters", self.vendor)


SDKS = (
    Sdk("claude", "claude-agent-sdk", "claude_agent_sdk", "anthropics/claude-agent-sdk-python"),
    Sdk("codex", "openai-codex", "openai_codex", "openai/codex", has_protocol=True),
    Sdk(
        "antigravity",
        "google-antigravity",
        "google.antigravity",
        "Google-Antigravity/antigravity-sdk-python",
    ),
)


@dataclass(frozen=True)
class Release:
    sdk: Sdk
    version: Version

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, version = text.partition("==")
        sdks = {sdk.package: sdk for sdk in SDKS}
        try:
            return cls(sdks[canonicalize_name(name.strip())], Version(version))
        except (KeyError, InvalidVersion):
            raise ValueError(
                f"{text!r} is no release. Write NAME==VERSION, with one of: {', '.join(sdks)}."
            ) from None

    def __str__(self) -> str:
        return f"{self.sdk.package}=={self.version}"

    @property
    def slug(self) -> str:
        return f"{self.sdk.package}-{self.version}"

    @property
    def range(self) -> str:
        """What the project declares once this is the tested release."""
        return f">={self.version.public},<{self.version.major}.{self.version.minor + 1}"
