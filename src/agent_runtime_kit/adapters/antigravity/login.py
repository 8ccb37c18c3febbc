"""Find the login and the data folder, from files and variables alone."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent_runtime_kit.adapter import Endpoint, Login, LoginProblem, VendorOptions, cache_folder
from agent_runtime_kit.adapter.cloud import google_credentials_file, runs_on_google_cloud

from .endpoint import GEMINI_URL, VERTEX_URL, key_endpoint, project_endpoint

_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE")
_PROJECT = "GOOGLE_CLOUD_PROJECT"
_LOCATION = "GOOGLE_CLOUD_LOCATION"
_CREDENTIALS = "GOOGLE_APPLICATION_CREDENTIALS"
# The harness inherits our variables, and the login is for the gateway alone.
_BLANK = dict.fromkeys(
    (*_KEYS, *_VERTEX_SWITCHES, _PROJECT, _LOCATION, _CREDENTIALS, GEMINI_URL, VERTEX_URL), ""
)

_GET_A_KEY = f"Set {' or '.join(_KEYS)}, or pass api_key. For Vertex AI, pass vertex=True."
_NAME_A_PROJECT = (
    f"Vertex AI needs a project and a location ({_PROJECT}, {_LOCATION}), or else an api_key."
)
_LOG_IN = f"Run `gcloud auth application-default login`, or point {_CREDENTIALS} at a key file."


@dataclass(frozen=True, kw_only=True)
class AntigravityLogin(Login):
    endpoint: Endpoint = field(repr=False)
    vertex: bool = True
    project: str | None = None
    location: str | None = None


@dataclass(frozen=True)
class LoginOptions:
    given: VendorOptions
    vertex: bool | None
    project: str | None
    location: str | None

    def __post_init__(self) -> None:
        if (self.project or self.location) and self.vertex is False:
            raise ValueError("project and location apply only to Vertex AI. Remove vertex=False.")
        if (self.project or self.location) and self.given.api_key:
            raise ValueError("Vertex AI takes an api_key, or a project and a location, not both.")

    def find(self) -> AntigravityLogin:
        vertex = self._uses_vertex()
        project = self.project or self.given.variable(_PROJECT)
        location = self.location or self.given.variable(_LOCATION)
        by_project = vertex and (project or location) and not self.given.api_key
        login = self._project_login(project, location) if by_project else self._key_login(vertex)
        environment, network = {**self.given.env, **_BLANK}, login.endpoint.network
        return replace(login, environment=environment, network=network, data_dir=self._data_dir())

    def _uses_vertex(self) -> bool:
        if self.vertex is not None:
            return self.vertex
        switches = {self.given.variable(name).lower() for name in _VERTEX_SWITCHES}
        return bool(self.project or self.location or switches & {"1", "true"})

    def _key_login(self, vertex: bool) -> AntigravityLogin:
        source, key = self._key()
        return AntigravityLogin(
            source=f"vertex ({source})" if vertex and source else source,
            fix="" if source else _NAME_A_PROJECT if vertex else _GET_A_KEY,
            secrets=(key,) if key else (),
            endpoint=key_endpoint(self.given, key, vertex=vertex),
            vertex=vertex,
        )

    def _key(self) -> tuple[str | None, str | None]:
        if self.given.api_key:
            return "api_key", self.given.api_key
        # A key in `env` comes before one that the program has inherited.
        for name in sorted(_KEYS, key=lambda name: name not in self.given.env):
            if key := self.given.key(name):
                return name, key
        return None, None

    def _project_login(self, project: str, location: str) -> AntigravityLogin:
        # It becomes part of the name of the host that receives the token.
        if not re.fullmatch("[A-Za-z0-9-]*", location):
            raise LoginProblem(f"{location!r} is not a location. Give one such as us-central1.")
        variables = self.given.variables()
        found, source = google_credentials_file(variables), None
        file = found and found.absolute()
        if project and location and file and os.path.isfile(file):  # noqa: PTH113
            source = f"vertex ({_CREDENTIALS if variables.get(_CREDENTIALS) else 'gcloud'})"
        elif project and location and not file and runs_on_google_cloud(variables):
            source = "vertex (service account)"
        return AntigravityLogin(
            source=source,
            fix="" if source else _LOG_IN if project and location else _NAME_A_PROJECT,
            private_paths=(file,) if file else (),
            endpoint=project_endpoint(self.given, location or "global", file),
            project=project,
            location=location,
        )

    def _data_dir(self) -> Path:
        cache, env = cache_folder(), self.given.env
        if env.get("XDG_CACHE_HOME") or "HOME" in env:
            cache = Path(env.get("XDG_CACHE_HOME") or self.given.home / ".cache", cache.name)
        return self.given.data_dir or cache.absolute() / "antigravity"
