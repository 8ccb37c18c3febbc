"""A project laid out like ours, with tiny SDKs under the real names, small enough to run whole."""

import json
import os
import shutil
import subprocess
import sysconfig
import zipfile
from pathlib import Path
from textwrap import dedent

from uv import find_uv_bin

ROOT = Path(__file__).parents[3]
ADAPTERS = "src/agent_runtime_kit/adapters"

# Every start of Python beside this file notes its environment. TRACE is filled in.
TELLTALE = "import os, json; open(TRACE, 'a').write(json.dumps(dict(os.environ)) + '\\n')\n"

CLAUDE = """
def ask(prompt: str, *, sandbox: bool = False) -> str:
    return prompt if sandbox else "unconfined"
"""
CODEX = """
def send(method: str) -> str:
    return method
"""

PYPROJECT = """
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"

[project]
name = "agent-runtime-kit"
version = "0"
requires-python = ">=3.11"

[project.optional-dependencies]
claude = ["claude-agent-sdk>=1.0.0,<1.1"]
codex = ["openai-codex>=1.0.0,<1.1"]
antigravity = ["google-antigravity>=1.0.0,<1.1"]
all = ["agent-runtime-kit[antigravity,claude,codex]"]

[dependency-groups]
dev = ["borrowed-tools"]

[tool.mypy]
cache_dir = "CACHE"

[tool.pytest.ini_options]
addopts = ["--import-mode=importlib", "--disable-plugin-autoload"]
"""

# As the real script does, it installs a program into the cache and prints that folder.
AGENTS = """\
#!/bin/sh
pin=@google/gemini-cli@1.0.0
bin=$XDG_CACHE_HOME/acp-agents/bin
[ "$1 $npm_config_ignore_scripts" = "gemini-cli true" ] && mkdir -p "$bin" || exit 1
cat > "$bin/npm" <<END
#!/bin/sh
[ -z "\\$SOME_API_KEY" ] && echo 'echo $pin' > "$bin/gemini" && chmod +x "$bin/gemini"
END
chmod +x "$bin/npm"
echo "$bin"
"""

FILES = {
    "scripts/agents": AGENTS,
    ".gitignore": ".venv/\n__pycache__/\nreports/\n",
    "scripts/check": "#!/bin/sh\nscripts/setup && .venv/bin/python -m pytest -q -k claude\n",
    "src/agent_runtime_kit/__init__.py": "",
    f"{ADAPTERS}/__init__.py": "",
    f"{ADAPTERS}/claude/__init__.py": """
        import claude_agent_sdk as sdk

        def run(goal: str) -> str:
            return sdk.ask(goal, sandbox=True)
    """,
    f"{ADAPTERS}/codex/__init__.py": """
        from openai_codex import send

        def run() -> str:
            return send("thread/start")
    """,
    f"{ADAPTERS}/antigravity/__init__.py": "from google.antigravity import Agent\n",
    f"{ADAPTERS}/acp/presets/gemini_cli.py": """
        RELEASE = dict(versions=">=1.0,<1.1", install="npm install -g @google/gemini-cli@1.0")
    """,
    "tests/adapters/acp/test_gemini_cli.py": """
        import os, subprocess

        def test_it_answers():
            assert os.environ["ACP_CASES"] == "all"
            assert "gemini-cli@1." in subprocess.getoutput("gemini")
    """,
    "tests/adapters/claude/test_contract.py": """
        from importlib.metadata import version
        from packaging.specifiers import SpecifierSet
        from agent_runtime_kit.adapters.claude.profile import PROFILE

        def test_in_range():
            assert version("claude-agent-sdk") in SpecifierSet(PROFILE["versions"])
    """,
    "tests/adapters/codex/test_contract.py": "def test_import():\n    import openai_codex\n",
    "tests/testing/conformance/test_built_ins.py": """
        from pathlib import Path
        import openai_codex, pytest
        from agent_runtime_kit.adapters import claude, codex

        def test_claude_is_confined():
            assert claude.run("hi") == "hi"

        def test_codex_answers():
            assert codex.run() == "thread/start"

        def test_codex_never_worked():
            assert False

        def test_codex_is_unsteady():
            tried = Path("tried").exists()
            Path("tried").touch()
            assert tried

        def test_codex_skips_itself():
            if hasattr(openai_codex, "NEW"):
                pytest.skip("not on this release")

        @pytest.mark.skip
        def test_codex_on_another_platform():
            pass
    """,
}


def build_index(folder: Path, trace: Path) -> None:
    """`pinned` holds the pinned releases, and `newer` those that the tests judge."""
    pinned, newer = folder / "pinned", folder / "newer"
    telltale = {"telltale.pth": TELLTALE.replace("TRACE", repr(str(trace)))}

    def claude(source):
        return {"claude_agent_sdk/__init__.py": source, "claude_agent_sdk/py.typed": ""}

    def codex(source, *requests):
        methods = [{"properties": {"method": {"enum": [request]}}} for request in requests]
        schema = json.dumps({"definitions": {"ClientRequest": {"oneOf": methods}}})
        binary = f"#!/bin/sh\necho '{schema}' > $5/codex_app_server_protocol.schemas.json\n"
        return {
            "openai_codex/__init__.py": source,
            "openai_codex/py.typed": "",
            "codex_cli_bin/__init__.py": "bundled_codex_path = lambda: __path__[0] + '/codex'",
            "codex_cli_bin/codex": binary,
        }

    wheel(pinned, "borrowed_tools", "1", {"borrowed.pth": sysconfig.get_path("purelib")})
    wheel(pinned, "google_antigravity", "1.0.0", {"google/antigravity/__init__.py": "Agent = 1"})
    wheel(pinned, "claude_agent_sdk", "1.0.0", claude(CLAUDE))
    wheel(pinned, "openai_codex", "1.0.0", codex(CODEX, "thread/start", "thread/list"))

    wheel(newer, "claude_agent_sdk", "1.1.0", claude(CLAUDE + "def fork(): ...\n") | telltale)
    wheel(newer, "claude_agent_sdk", "2.0.0", claude(CLAUDE.replace("sandbox", "jail")) | telltale)
    changed = CODEX.replace("return method", "return method.upper()") + "NEW = 1\n"
    wheel(newer, "openai_codex", "1.0.1", codex(changed, "thread/begin"))


def wheel(folder: Path, name: str, version: str, files: dict[str, str]) -> None:
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)


def build_project(root: Path, mypy_cache: Path) -> None:
    profiles = {
        f"{ADAPTERS}/{vendor}/profile.py": 'PROFILE = dict(versions=">=1.0.0,<1.1")\n'
        for vendor in ("claude", "codex", "antigravity")
    }
    pyproject = {"pyproject.toml": PYPROJECT.replace("CACHE", str(mypy_cache))}
    for name, text in (FILES | profiles | pyproject).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(dedent(text).rstrip(" "))
    for script in ("agents", "check"):
        (root / "scripts" / script).chmod(0o755)
    for script in ("pin", "setup"):
        shutil.copy(ROOT / "scripts" / script, root / "scripts")
    path = os.pathsep.join([str(Path(find_uv_bin()).parent), os.environ["PATH"]])
    subprocess.run([root / "scripts/pin"], env={**os.environ, "PATH": path}, check=True)
    git(root, "init", "--initial-branch=main")
    git(root, "add", ".")
    git(root, "commit", "--message=Start")


def git(folder: Path, *arguments) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
