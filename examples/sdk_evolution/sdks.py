"""The SDKs and ACP agents that the project pins, and the releases that can be judged."""

import re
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


@dataclass(frozen=True)
class AcpAgent:
    """A program that the ACP adapter runs. `scripts/agents` pins it, and it has no Python API."""

    vendor: str
    package: str
    repository: str
    on_npm: bool = True
    """Otherwise it is on PyPI."""

    adapter = Path("src/agent_runtime_kit/adapters/acp")
    tests = Path("tests/adapters/acp")

    @property
    def preset(self) -> Path:
        return self.adapter / "presets" / f"{self.vendor.replace('-', '_')}.py"


Package = Sdk | AcpAgent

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
ACP_AGENTS = (
    AcpAgent("gemini-cli", "@google/gemini-cli", "google-gemini/gemini-cli"),
    AcpAgent("opencode", "opencode-ai", "anomalyco/opencode"),
    AcpAgent("qwen-code", "@qwen-code/qwen-code", "QwenLM/qwen-code"),
    AcpAgent("copilot-cli", "@github/copilot", "github/copilot-cli"),
    AcpAgent("kimi-code", "@moonshot-ai/kimi-code", "MoonshotAI/kimi-code"),
    AcpAgent("mistral-vibe", "mistral-vibe", "mistralai/mistral-vibe", on_npm=False),
)


def is_on_npm(sdk: Package) -> bool:
    return isinstance(sdk, AcpAgent) and sdk.on_npm


@dataclass(frozen=True)
class Release:
    sdk: Package
    version: Version

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, version = text.partition("==")
        sdks: dict[str, Package] = {sdk.package: sdk for sdk in SDKS}
        sdks |= {agent.package: agent for agent in ACP_AGENTS}
        try:
            release = cls(sdks[canonicalize_name(name.strip())], Version(version))
        except (KeyError, InvalidVersion):
            raise ValueError(
                f"{text!r} is no release. Write NAME==VERSION, with one of: {', '.join(sdks)}."
            ) from None
        # npm reads 1.2 as a range, and does not know a prerelease by Python's spelling of it.
        if is_on_npm(release.sdk) and not re.fullmatch(r"\d+\.\d+\.\d+", str(release.version)):
            raise ValueError(f"{text!r} is no final release on npm. Write its version as 1.2.3.")
        return release

    def __str__(self) -> str:
        return f"{self.sdk.package}=={self.version}"

    @property
    def slug(self) -> str:
        return f"{self.sdk.package.lstrip('@').replace('/', '-')}-{self.version}"

    @property
    def range(self) -> str:
        """What the project declares once this is the tested release."""
        return f">={self.version.public},<{self.version.major}.{self.version.minor + 1}"
