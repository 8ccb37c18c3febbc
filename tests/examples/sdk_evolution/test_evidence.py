import ast
import shutil
from textwrap import dedent

import pytest
from packaging.specifiers import SpecifierSet

from agent_runtime_kit import AgentRuntimeKind, get_runtime
from agent_runtime_kit.adapters.acp.catalog import named_preset
from examples.sdk_evolution.checkout import Checkout
from examples.sdk_evolution.evidence.api import Change, compare_apis
from examples.sdk_evolution.evidence.notes import fetch_notes
from examples.sdk_evolution.evidence.protocol import compare_schemas
from examples.sdk_evolution.evidence.usage import Usage, usage_of
from examples.sdk_evolution.programs import run
from examples.sdk_evolution.sdks import ACP_AGENTS, SDKS, Release
from examples.sdk_evolution.stage import StageError
from tests.examples.sdk_evolution.miniature import ROOT

PINNED, CANDIDATE = Release.parse("openai-codex==1.0"), Release.parse("OpenAI_Codex==1.2")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))
    return folder


def test_names_are_followed_through_exports_base_classes_and_keywords(tmp_path):
    def sdk(folder, module, source):
        exports = f"from .{module} import Config\n__all__ = ['Config']\nraise SystemExit"
        files = {"ns/sdk/__init__.py": exports, f"ns/sdk/{module}.py": source}
        return write(tmp_path / folder, files)

    old = """
        class Base:
            budget: int
        class Config(Base):
            model: str
            colour: str
            def start(self): ...
    """
    new = """
        class Config:
            model: str
            speed: int
    """
    adapter = """
        from ns import sdk as vendor
        import ns.sdk_tools
        vendor.Config(model="m", budget=1).start()
    """
    usage = usage_of("ns.sdk", write(tmp_path / "adapter", {"a.py": adapter}))
    pinned = sdk("old", "types", old)

    diff = compare_apis("ns.sdk", pinned, sdk("new", "types", new), usage)
    assert diff.missing == ["ns.sdk.Config.budget"]
    assert diff.added == ["ns.sdk.types.Config.speed"]
    used = {change.name: change.used for change in diff.broken}
    assert used["ns.sdk.types.Config.start"]
    assert not used["ns.sdk.types.Config.colour"]
    assert compare_apis("ns.sdk", pinned, sdk("moved", "models", old), usage).missing == []


def test_a_comparison_of_nothing_is_no_pass(tmp_path):
    sdk, nothing = write(tmp_path / "a", {"sdk/__init__.py": ""}), Usage(frozenset(), frozenset())
    with pytest.raises(StageError, match="use nothing"):
        compare_apis("sdk", sdk, sdk, nothing)
    with pytest.raises(StageError, match="no readable sdk"):
        compare_apis("sdk", sdk, write(tmp_path / "b", {"other.py": ""}), nothing)
    with pytest.raises(StageError, match="no request"):
        compare_schemas({}, {}, nothing)


def test_a_protocol_field_is_matched_to_its_python_name():
    def schema(*fields):
        requests = {"oneOf": [{"properties": {"method": {"enum": ["turn/start"]}}}]}
        turn = {"properties": dict.fromkeys(fields, True)}
        return {"definitions": {"ClientRequest": requests, "v2": {"Turn": turn}}}

    usage = Usage(frozenset({"openai_codex.v2.Turn"}), frozenset({"output_schema"}))
    diff = compare_schemas(schema("outputSchema", "mood"), schema("speed"), usage)
    assert diff.broken == [
        Change("Turn.outputSchema", "Removed", used=True),
        Change("Turn.mood", "Removed", used=False),
    ]
    assert (diff.missing, diff.added) == ([], ["Turn.speed"])


def releases(*tags):
    return 200, [{"tag_name": tag, "body": f"Notes of {tag}"} for tag in tags]


def test_notes_cover_the_span_over_pages_of_the_sdks_own_repository(github, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "made-up\r\n")
    alphas = (f"rust-v1.2.0-alpha.{number}" for number in range(97))
    github.replies = [
        releases("rust-v1.3.0", "rust-v1.2.0", "nightly", *alphas),
        releases("rust-v1.1.0", "rust-v1.0.0"),
    ]
    notes = fetch_notes(PINNED, CANDIDATE)
    assert [note.tag for note in notes.entries] == ["rust-v1.2.0", "rust-v1.1.0"]
    assert notes.complete
    assert github.requests == [
        (f"/repos/openai/codex/releases?per_page=100&page={page}", "Bearer made-up")
        for page in (1, 2)
    ]


def test_notes_that_stop_short_say_so(github):
    github.replies = [releases("v1.2.0")]
    assert not fetch_notes(PINNED, CANDIDATE).complete


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((403, {}), "Set GH_TOKEN"),
        ((404, {}), "HTTP 404"),
        ((301, {}), "redirects elsewhere"),
        ((200, {"message": "hello"}), "no list of releases"),
        (releases("v0.9.0"), "No release after 1.0 and up to 1.2"),
    ],
)
def test_notes_that_cannot_be_had_give_the_reason(github, reply, reason):
    github.replies = [reply]
    with pytest.raises(StageError, match=reason):
        fetch_notes(PINNED, CANDIDATE)
    assert len(github.requests) == 1


def test_notes_from_a_server_that_is_down_give_the_reason(github):
    github.stop()
    with pytest.raises(StageError, match="could not be reached"):
        fetch_notes(PINNED, CANDIDATE)


def test_a_program_that_hangs_is_ended(tmp_path):
    with pytest.raises(StageError, match="did not finish"):
        run("sleep", "600", cwd=tmp_path, timeout=0.05)


@pytest.mark.parametrize("sdk", SDKS, ids=lambda sdk: sdk.vendor)
def test_the_real_project_is_laid_out_as_the_tool_expects(sdk):
    project, profile = Checkout(ROOT), get_runtime(sdk.vendor).adapter.profile
    assert (profile.package, profile.versions) == (sdk.package, project.declared_range(sdk))
    assert f'versions="{profile.versions}"' in (ROOT / sdk.adapter / "profile.py").read_text()
    assert project.pinned(sdk).sdk == sdk
    assert (ROOT / sdk.tests / "test_contract.py").exists()
    assert len(usage_of(sdk.module, ROOT / sdk.adapter).names) > 10


@pytest.mark.parametrize("kind", [k.value for k in AgentRuntimeKind if k.adapter_name == "acp"])
def test_each_real_acp_agent_can_be_moved_to_a_new_release(kind, tmp_path):
    [agent] = (agent for agent in ACP_AGENTS if agent.vendor == kind)
    for file in (agent.preset, "scripts/agents"):
        (tmp_path / file).parent.mkdir(parents=True)
        shutil.copy(ROOT / file, tmp_path / file)
    project, release = Checkout(tmp_path), named_preset(kind).release
    assert (agent.package, project.declared_range(agent)) == (release.package, release.versions)
    assert project.pinned(agent).version in SpecifierSet(release.versions)
    project.move_to(newer := Release.parse(f"{agent.package}==99.1.2"))
    assert (project.pinned(agent), project.declared_range(agent)) == (newer, ">=99.1.2,<99.2")
    assert release.install not in (tmp_path / agent.preset).read_text()
    assert list((ROOT / "tests/testing/conformance").glob(f"test_{agent.preset.stem}.py"))


def test_the_tool_uses_only_the_public_api():
    imported = {
        node.module
        for file in (ROOT / "examples/sdk_evolution").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("agent_runtime_kit")
    }
    assert imported == {"agent_runtime_kit"}
