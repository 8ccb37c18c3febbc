"""Find the login and the data folder, from files and variables alone."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_runtime_kit.adapter import Login, VendorOptions, cache_folder

KEY = "GEMINI_API_KEY"
VERTEX = "GOOGLE_GENAI_USE_VERTEXAI"
PROJECT = "GOOGLE_CLOUD_PROJECT"
LOCATION = "GOOGLE_CLOUD_LOCATION"
_OTHER_KEY = "GOOGLE_API_KEY"
_ENTERPRISE = "GOOGLE_GENAI_USE_ENTERPRISE"
_CREDENTIALS = "GOOGLE_APPLICATION_CREDENTIALS"
_ENDPOINTS = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL")
# The harness inherits our variables, so those of the logins that were not chosen are blanked.
_BLANK = dict.fromkeys((KEY, _OTHER_KEY, VERTEX, _ENTERPRISE, PROJECT, LOCATION, _CREDENTIALS), "")

_GET_A_KEY = f"Set {KEY} or {_OTHER_KEY}, or pass api_key. For Vertex AI, pass vertex=True."
_NAME_A_PROJECT = (
    f"Vertex AI needs a project and a location ({PROJECT}, {LOCATION}), or else an api_key."
)
_LOG_IN = f"Run `gcloud auth application-default login`, or point {_CREDENTIALS} at a key file."


@dataclass(frozen=True)
class LoginOptions:
    given: VendorOptions
    vertex: bool | None
    project: str | None
    location: str | None

    def __post_init__(self) -> None:
        if (self.project or self.location) and self.vertex is False:
            raise ValueError("project and location belong to Vertex AI. Remove vertex=False.")
        if (self.project or self.location) and self.given.api_key:
            raise ValueError("Vertex AI takes an api_key, or a project and a location, not both.")

    def find(self) -> Login:
        source, fix, chosen = self._vertex_login() if self._uses_vertex() else self._key_login()
        endpoints = {name: url for name in _ENDPOINTS if (url := self.given.variable(name))}
        credentials = chosen.get(_CREDENTIALS)
        return Login(
            source=source,
            fix="" if source else fix,
            environment={**self.given.env, **endpoints, **_BLANK, **chosen},
            data_dir=self.given.data_dir or self._cache_folder() / "antigravity",
            private_paths=(Path(credentials),) if credentials else (),
        )

    def _uses_vertex(self) -> bool:
        if self.vertex is not None:
            return self.vertex
        switches = {self.given.variable(name).lower() for name in (VERTEX, _ENTERPRISE)}
        return bool(self.project or self.location or switches & {"1", "true"})

    def _key_login(self) -> tuple[str | None, str, dict[str, str]]:
        if self.given.api_key:
            return "api_key", "", {KEY: self.given.api_key}
        # A key in `env` comes before one that the program has inherited.
        for name in sorted((KEY, _OTHER_KEY), key=lambda name: name not in self.given.env):
            if key := self.given.key(name):
                return name, "", {KEY: key}
        return None, _GET_A_KEY, {}

    def _vertex_login(self) -> tuple[str | None, str, dict[str, str]]:
        project = self.project or self.given.variable(PROJECT)
        location = self.location or self.given.variable(LOCATION)
        if self.given.api_key or not (project or location):
            source, _, key = self._key_login()
            return source and f"vertex ({source})", _NAME_A_PROJECT, {VERTEX: "true", **key}
        chosen = {VERTEX: "true", PROJECT: project, LOCATION: location}
        if not (project and location):
            return None, _NAME_A_PROJECT, chosen
        named = self.given.variable(_CREDENTIALS)
        gcloud = self.given.variable("CLOUDSDK_CONFIG") or self.given.home / ".config" / "gcloud"
        file = Path(named) if named else Path(gcloud, "application_default_credentials.json")
        if os.path.isfile(file):  # noqa: PTH113
            # The harness has a home of its own, so it needs the file named.
            source = _CREDENTIALS if named else "gcloud"
            return f"vertex ({source})", "", {**chosen, _CREDENTIALS: str(file.absolute())}
        on_google_cloud = not named and self._on_google_cloud()
        return "vertex (service account)" if on_google_cloud else None, _LOG_IN, chosen

    def _on_google_cloud(self) -> bool:
        if any(map(self.given.variable, ("K_SERVICE", "CLOUD_RUN_JOB", "GCE_METADATA_HOST"))):
            return True
        with suppress(OSError):
            return Path("/sys/class/dmi/id/product_name").read_text().startswith("Google")
        return False

    def _cache_folder(self) -> Path:
        usual = cache_folder()
        if cache := self.given.env.get("XDG_CACHE_HOME"):
            return Path(cache, usual.name).absolute()
        moved = "HOME" in self.given.env
        return (self.given.home / ".cache" / usual.name).absolute() if moved else usual
