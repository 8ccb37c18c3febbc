"""Package stores, which a task sees copy-on-write.

Only the folders that hold packages are named, so the credentials and logs beside them stay out.
"""

from .survey import Shown, Survey

# The variable that moves each store, if it has one, and its usual places.
_Table = tuple[tuple[str, ...], ...]

# These hold programs, so they are shown even where they cannot be written.
_PROGRAMS: _Table = (
    ("RUSTUP_HOME", "~/.rustup"),
    ("COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"),
    ("", "$CARGO_HOME/bin", "$GRADLE_USER_HOME/jdks", "~/.m2/wrapper"),
)
# An offline build can use these without writing to them.
_USABLE_READ_ONLY: _Table = (
    ("", "$CARGO_HOME/registry", "$CARGO_HOME/git", "~/.m2/repository"),
    ("GOMODCACHE", "$GOPATH/pkg"),
    ("NUGET_PACKAGES", "~/.nuget/packages"),
)
_CACHES: _Table = (
    ("PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip"),
    ("UV_CACHE_DIR", "$XDG_CACHE_HOME/uv"),
    ("", "$XDG_CACHE_HOME/pypoetry/cache", "$XDG_CACHE_HOME/pypoetry/artifacts"),
    ("PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit"),
    ("npm_config_cache", "~/.npm/_cacache", "~/.npm/_npx"),
    ("NPM_CONFIG_CACHE",),
    ("", "$XDG_CACHE_HOME/pnpm", "$XDG_CACHE_HOME/node-gyp"),
    ("YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn", "~/.yarn/berry/cache"),
    ("BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache"),
    ("GOCACHE", "$XDG_CACHE_HOME/go-build"),
    ("", "$GRADLE_USER_HOME/caches", "$GRADLE_USER_HOME/wrapper"),
)
VARIABLES = tuple(name for name, *_ in (*_PROGRAMS, *_USABLE_READ_ONLY, *_CACHES) if name)


def add_stores(survey: Survey, *, online: bool) -> None:
    _add(survey, _PROGRAMS, Shown.STORE)
    _add(survey, _USABLE_READ_ONLY, Shown.CACHE if online else Shown.STORE)
    _add(survey, _CACHES, Shown.CACHE)
    store = f"{survey.named('PNPM_HOME') or survey.expand('$XDG_DATA_HOME/pnpm')}/store"
    if survey.show(store, Shown.CACHE):
        # pnpm would start a new store in the workspace, since it cannot link across mounts.
        survey.variables |= {"npm_config_store_dir": store, "pnpm_config_store_dir": store}


def _add(survey: Survey, table: _Table, how: Shown) -> None:
    for variable, *places in table:
        if (named := survey.named(variable)) and survey.show(named, how):
            survey.variables[variable] = named
        else:
            for place in places:
                survey.show(place, how)
