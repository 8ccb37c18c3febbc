"""Credential stores, which stay hidden when a folder around them is visible."""

import os
from pathlib import Path

from ..environment import cache_folder
from ..scratch import scratch_root
from .disk import Disk, remembered

_IN_HOME = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".git-credential-cache", ".password-store"),
    *(".pypirc", ".npmrc", ".yarnrc.yml", ".gem/credentials", ".bundle/config", ".nuget/NuGet"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gradle/gradle.properties"),
    *(".m2/settings.xml", ".m2/settings-security.xml", ".composer/auth.json"),
    *(".aws", ".azure", ".kube", ".docker", ".oci", ".s3cfg", ".boto", ".databrickscfg"),
    *(".terraformrc", ".terraform.d/credentials.tfrc.json", ".vault-token", ".pulumi"),
    *(".pgpass", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".env", ".huggingface", ".kaggle"),
    *(".bash_history", ".zsh_history", ".zhistory", ".sh_history", ".history", ".zsh_sessions"),
    *(".python_history", ".node_repl_history", ".psql_history", ".mysql_history"),
    *(".sqlite_history", ".rediscli_history", ".viminfo", ".lesshst", ".Xauthority"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".qwen", ".kimi-code"),
    *(".copilot", ".vibe", ".mozilla", ".thunderbird", ".pki"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(f".local/share/{name}" for name in ("keyrings", "python_keyring", "uv/credentials")),
    *(f".local/share/{name}" for name in ("fish/fish_history", "atuin", "gem/credentials")),
    *("Library/Keychains", "Library/Cookies", "Library/Application Support/Google/Chrome"),
)
_IN_CONFIG = (
    *("gcloud", "gh", "hub", "glab-cli", "github-copilot", "git/credentials", "op", "sops"),
    *("rclone", "doctl", "containers/auth.json", "helm", "pypoetry/auth.toml"),
    *("composer/auth.json", "google-chrome", "chromium"),
)
_BY_VARIABLE = {
    **dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GOOGLE_APPLICATION_CREDENTIALS"), ("",)),
    **dict.fromkeys(("CLOUDSDK_CONFIG", "AWS_SHARED_CREDENTIALS_FILE", "GNUPGHOME"), ("",)),
    **dict.fromkeys(("KUBECONFIG", "DOCKER_CONFIG", "GH_CONFIG_DIR", "AZURE_CONFIG_DIR"), ("",)),
    **dict.fromkeys(("AWS_WEB_IDENTITY_TOKEN_FILE", "PGPASSFILE", "NETRC", "HISTFILE"), ("",)),
    "CARGO_HOME": ("credentials", "credentials.toml"),
    "GRADLE_USER_HOME": ("gradle.properties",),
    "XDG_CONFIG_HOME": _IN_CONFIG,
}
VARIABLES = tuple(_BY_VARIABLE)


def credential_stores(disk: Disk, environment: dict[str, str]) -> set[str]:
    home = environment["HOME"]
    places = [f"{home}/{name}" for name in (*_IN_HOME, *(f".config/{n}" for n in _IN_CONFIG))]
    for variable, names in _BY_VARIABLE.items():
        for value in filter(None, environment.get(variable, "").split(os.pathsep)):
            places += (f"{os.path.abspath(value)}/{name}" for name in names)
    return {disk.follow(place) for place in places} - {os.devnull}


def own_stores(private_paths: tuple[Path, ...]) -> list[str]:
    """Return the kit's cache, and a runtime's logins and sessions."""
    return [os.path.realpath(path) for path in (cache_folder(), *private_paths)]


def scratch_roots() -> set[str]:
    """Return where tasks have their scratch folders, also those of a program with no `TMPDIR`."""
    root = scratch_root()
    return {str(root), os.path.realpath(f"/tmp/{root.name}")}


def hidden_by_default(private_paths: tuple[Path, ...]) -> list[Path]:
    named = tuple((name, os.environ[name]) for name in VARIABLES if name in os.environ)
    stores = _credential_stores((("HOME", str(Path.home())), *named))
    return [
        Path(store) for store in (*sorted(stores | scratch_roots()), *own_stores(private_paths))
    ]


@remembered
def _credential_stores(disk: Disk, environment: tuple[tuple[str, str], ...]) -> set[str]:
    return credential_stores(disk, dict(environment))
