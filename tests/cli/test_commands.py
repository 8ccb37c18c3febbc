import json
import re
from pathlib import Path

import pytest

from agent_runtime_kit import AgentCapabilities, get_runtime
from agent_runtime_kit.cli.capabilities import VENDORS, matrix_row

ROOT = Path(__file__).parents[2]
JOURNAL = ROOT / "tests/sinks/version-1.jsonl"


@pytest.mark.parametrize("command", [(), ("run",), ("worker",), ("log", "show")])
def test_help_loads_nothing_heavy(user, command):
    user.prelude = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    outcome = user.run(*command, "--help")
    assert outcome.code == 0 and outcome.out.startswith("Usage: agent-runtime")
    heavy = {"pydantic", "rich", "asyncio", "temporalio", "claude_agent_sdk", "openai_codex"}
    assert not heavy & set(outcome.out.splitlines()[-1].split())


@pytest.mark.parametrize("missing", ["typer", "rich"])
def test_without_the_extra_it_names_the_install_command(user, missing):
    user.lack(missing)
    outcome = user.run("doctor")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (3, "", 1)
    assert "pip install" in outcome.err


def test_the_capabilities_page_is_current(cli):
    page = (ROOT / "docs/capabilities.md").read_text()
    fix = "Run: agent-runtime capabilities --markdown > docs/capabilities.md"
    assert page == cli("capabilities", "--markdown").out, fix


def test_the_matrix_says_what_a_runtime_lacks():
    able = AgentCapabilities(get_runtime("codex").capabilities.fields - {"images"}, steering=True)
    assert matrix_row("x-mine", able) == ("x-mine", "all but images", "yes", "no", "none")


def test_the_matrix_of_all_runtimes_fits_a_narrow_terminal(user):
    user.env |= {"COLUMNS": "80", "NO_COLOR": "1"}
    terminal = user.in_terminal("capabilities")
    assert terminal.finish() == 0
    lines = re.sub(r"\x1b\[\d*m", "", terminal.seen.decode()).splitlines()
    assert max(map(len, lines)) <= 80
    rows = [line.split()[:2] for line in lines[: lines.index("")]]
    assert all([kind.short_name, "all"] in rows for kind in VENDORS)


def test_capabilities_prints_every_limitation(cli):
    limitations = get_runtime("codex").capabilities.limitations
    text = cli("capabilities").out
    assert limitations and all(limitation in text for limitation in limitations)
    data = json.loads(cli("capabilities", "codex", "--json").out)
    assert data["codex-agent-sdk"]["limitations"] == list(limitations)


def test_doctor_reports_the_sandbox_when_logins_are_missing(user):
    outcome = user.run("doctor", "--json")
    states = {state["kind"]: state for state in json.loads(outcome.out)}
    assert outcome.code == 0 and states["fake"]["available"]
    for vendor in ("claude", "codex", "antigravity"):
        state = states[f"{vendor}-agent-sdk"]
        assert state["reason"] == "missing-credentials"
        assert state["version"] and state["metadata"]["sandbox"]


@pytest.mark.parametrize("command", [("doctor",), ("demo",), ("run", "Go")])
def test_an_agent_that_is_not_installed_gets_its_makers_command(user, command):
    user.env["PATH"] = str(user.folder)
    outcome = user.run(command[0], "gemini-cli", *command[1:])
    assert outcome.code == 3
    assert "npm install -g @google/gemini-cli" in outcome.out + outcome.err


def test_doctor_finds_no_fault_in_agents_that_are_not_installed(user):
    user.env["PATH"] = str(user.folder)
    outcome = user.run("doctor")
    checked, _, absent = outcome.out.partition("Not installed\n")
    agents = [kind.value for kind in VENDORS if kind.adapter_name == "acp"]
    assert outcome.code == 0 and not any(agent in checked for agent in agents)
    assert [line.split()[0] for line in absent.splitlines()] == agents
    assert all(" install " in line for line in absent.splitlines())


def test_doctor_gives_each_fix_in_flags(user):
    user.prelude = "from agent_runtime_kit._sandbox import proof; proof.find_backends = list\n"
    outcome = user.run("doctor", "claude")
    assert outcome.code == 3
    assert "ANTHROPIC_API_KEY" in outcome.out and "--deny shell" in outcome.out


@pytest.mark.parametrize("command", [("doctor", "gemini-cli"), ("sandbox", "true")])
def test_denying_the_shell_is_not_advised_where_it_does_not_help(user, command):
    user.prelude = "from agent_runtime_kit._sandbox import proof; proof.find_backends = list\n"
    outcome = user.run(*command)
    said = " ".join((outcome.out + outcome.err).split())
    assert outcome.code == 3
    assert "--filesystem full-access" in said and "--deny" not in said


def test_a_run_without_a_login_exits_3(user):
    outcome = user.run("run", "codex", "Go")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (3, "", 1)
    assert "OPENAI_API_KEY" in outcome.err


def test_log_show_prints_timeline_tools_and_cost(cli):
    outcome = cli("log", "show", JOURNAL)
    lines = [line.partition("s ")[2] for line in outcome.out.splitlines()]
    expected = [
        "> Fix the failing test",
        "✓ shell pytest -q",
        "  Fixed it.",
        "> Write the changelog",
    ]
    assert [line for line in lines if line in expected] == expected
    assert "failed (authentication)" in outcome.out
    assert outcome.out.endswith("2 runs · 3,840 tokens · $0.0144\n")
    assert outcome.code == 0 and "line 15 is incomplete" in outcome.err


@pytest.fixture
def lines():
    return JOURNAL.read_bytes().splitlines(keepends=True)


def test_log_show_counts_what_a_crashed_run_spent(cli, lines):
    Path("j").write_bytes(b"".join(lines[:6]))
    out = cli("log", "show", "j").out
    assert "shell pytest -q (no outcome)" in out and "no ending" in out
    assert out.endswith("1 run · 1,280 tokens · $0.0048\n")


def test_log_verify_prints_the_last_hash(cli, lines):
    outcome = cli("log", "verify", JOURNAL)
    assert (outcome.code, outcome.out) == (0, json.loads(lines[-1])["hash"] + "\n")


@pytest.mark.parametrize("command", ["show", "verify"])
def test_a_broken_link_exits_1_and_names_its_line(cli, lines, command):
    Path("j").write_bytes(b"".join(lines).replace(b"pytest -q", b"pytest -x"))
    outcome = cli("log", command, "j")
    assert outcome.code == 1 and "j: line 6 was edited" in outcome.err
    assert "pytest" not in outcome.out


def test_a_kept_hash_shows_that_the_end_was_cut_off(cli, lines):
    Path("j").write_bytes(b"".join(lines[:5]))
    early, late = (json.loads(line)["hash"] for line in (lines[2], lines[-1]))
    assert cli("log", "verify", "j", "--expect", early).code == 0
    assert cli("log", "verify", "j", "--expect", late).code == 1


@pytest.mark.parametrize(
    "arguments", [("log", "show", "missing"), ("doctor", "x"), ("capabilities", "x"), ("demo", "x")]
)
def test_an_unknown_name_exits_2(cli, arguments):
    outcome = cli(*arguments)
    assert outcome.code == 2 and outcome.err.startswith("error: ")
