"""A task gets nothing that the worker's ceiling lacks."""

from dataclasses import fields
from pathlib import Path

import pytest

from agent_runtime_kit import AgentTask, McpServerConfig, PermissionProfile, ToolKind
from agent_runtime_kit._values.task import LOCAL_FIELDS
from agent_runtime_kit.adapter import Machine
from agent_runtime_kit.temporal import Ceiling
from agent_runtime_kit.temporal.nesting import Claim


@pytest.fixture(autouse=True)
def layout(repos, tmp_path, monkeypatch):
    for folder in ("shop", "vault/inner", ".ssh", "../repos-2", "../cache"):
        (repos / folder).mkdir(parents=True)
    (repos / "shop/.git").mkdir()
    (repos / "shop/.git/HEAD").touch()
    (repos / "link").symlink_to(tmp_path)
    (repos / "shop/shot.png").symlink_to(tmp_path / "private.png")
    (repos / "skills/team").mkdir(parents=True)
    (repos / "skills/team/planted").symlink_to(tmp_path / "cache")
    (tmp_path / "cache/SKILL.md").touch()
    monkeypatch.chdir(repos)


def admit(task=None, asked=None, most=None, servers=(), **options):
    task = AgentTask("Go", permissions=PermissionProfile(**asked or {}), **task or {})
    ceiling = Ceiling(permissions=PermissionProfile(**most or {}), **options)
    tools, private = {"Bash": ToolKind.SHELL}, [Path.cwd() / ".ssh"]
    return ceiling.admit(task, servers, vendor_tools=tools, private=private)


@pytest.mark.parametrize(
    "task",
    [
        *({"working_directory": d} for d in ("/", "..", "../repos-2", "link", "shop/../..", "~")),
        *({"working_directory": d} for d in (".ssh", "vault", "vault/inner", "a\0b", "~no-one")),
        *({"images": [i]} for i in ("../private.png", "shop/shot.png", "vault/a.png", ".ssh/a")),
        *({"skills": [s]} for s in ("../cache", "link", "vault/inner", ".ssh", "skills")),
        {"env": {"LD_PRELOAD": "shop/lib.so"}},
    ],
    ids=repr,
)
def test_paths_and_variables_outside_the_ceiling_are_refused(task):
    with pytest.raises(ValueError, match=f"^{next(iter(task))}: "):
        admit(task, most={"hidden_paths": ["vault"]})


@pytest.mark.parametrize(
    ("asked", "most"),
    [
        ({"network": True}, {}),
        ({"mode": "permissive"}, {}),
        ({"filesystem": "full-access"}, {}),
        ({}, {"filesystem": "read-only"}),
        ({}, {"mode": "strict"}),
        ({}, {"mode": "cautious"}),
        *(({"writable_paths": [path]}, {}) for path in ("/tmp", "../cache", "link", ".ssh")),
        ({"writable_paths": ["vault/inner"]}, {"hidden_paths": ["vault"]}),
        *(({"readable_paths": [path]}, {}) for path in ("/", "../cache", "link", ".ssh")),
        *(({"readable_paths": [p]}, {"readable_paths": ["/"]}) for p in (".ssh/id", "shop/.env")),
        ({"readable_paths": ["shop/.git/config"]}, {}),
        ({"writable_paths": [".env.local"]}, {}),
        ({"writable_paths": ["../cache"]}, {"readable_paths": ["../cache"]}),
        ({"readable_paths": ["vault/inner"]}, {"hidden_paths": ["vault"]}),
        ({"readable_paths": ["vault/inner"]}, {"hidden_paths": ["v*"]}),
        ({"readable_paths": ["vault/a"]}, {"hidden_paths": ["vault"], "filesystem": "full-access"}),
        ({"allowed_hosts": ["a.test"]}, {}),
        ({"allowed_hosts": ["a.test"], "mode": "strict"}, {"network": True, "mode": "strict"}),
        ({"network": True}, {"allowed_hosts": ["a.test"]}),
        *(
            ({"allowed_hosts": ["a.test", host]}, {"allowed_hosts": ["a.test", "*.b.test"]})
            for host in ("*.a.test", "*.test", "b.test", "ab.test", "a.test:22", "localhost:5432")
        ),
        ({}, {"allowed_tools": ["read"]}),
        ({"allowed_tools": ["read", "Bash"]}, {"allowed_tools": ["read"]}),
        ({"allowed_tools": ["mcp:notes"]}, {"allowed_tools": ["mcp:notes/find"]}),
        ({}, {"disallowed_tools": ["shell"]}),
        *(
            ({"allowed_commands": asked}, {"allowed_commands": ["git diff", "pytest"]})
            for asked in ([], ["git"], ["pytest", "git difftool"], ["'git diff'"])
        ),
        ({"allowed_tools": ["shell"]}, {"disallowed_tools": ["shell"]}),
    ],
    ids=repr,
)
def test_a_looser_profile_is_refused(asked, most):
    with pytest.raises(ValueError, match=r"^permissions: this worker .* ceiling"):
        admit(asked=asked, most=most)


@pytest.mark.parametrize(
    ("asked", "most"),
    [
        ({}, {}),
        ({"mode": "strict"}, {"filesystem": "read-only"}),
        ({"network": True, "mode": "permissive"}, {"network": True, "mode": "permissive"}),
        ({"writable_paths": ["shop", "../cache"]}, {"writable_paths": ["../cache"]}),
        ({"writable_paths": ["/tmp"]}, {"filesystem": "full-access"}),
        ({"readable_paths": ["shop", "../cache"]}, {"writable_paths": ["../cache"]}),
        ({"readable_paths": ["/", "shop/.env"]}, {"readable_paths": ["/", "shop/.env"]}),
        ({"allowed_hosts": ["*.B.a.test", "c.a.test:443"]}, {"allowed_hosts": ["*.a.test"]}),
        ({"allowed_hosts": ["a.test"]}, {"network": True}),
        ({}, {"allowed_hosts": ["a.test"], "readable_paths": ["/"]}),
        ({"allowed_tools": ["mcp:notes/find"]}, {"allowed_tools": ["read", "mcp:notes"]}),
        ({"disallowed_tools": ["shell"]}, {"disallowed_tools": ["shell", "mcp:unused/drop"]}),
        ({"allowed_commands": ["git  diff --stat"]}, {"allowed_commands": ["git diff", "ls"]}),
        ({"allowed_commands": ["make"], "disallowed_commands": ["rm"]}, {}),
    ],
    ids=repr,
)
def test_a_profile_within_the_ceiling_runs_as_it_is(asked, most):
    assert admit(asked=asked, most=most).permissions == PermissionProfile(**asked)


def test_paths_start_at_the_first_folder(repos):
    given = {"working_directory": "inner", "images": ["a.png"], "env": {"CI": "1"}}
    task = admit(given, folders=["vault", "shop"], env=["CI"])
    assert task.working_directory == repos / "vault/inner"
    assert task.images == (repos / "vault/a.png",)


def test_the_ceilings_hidden_paths_and_denials_join_the_tasks(repos):
    profile = admit(
        {"working_directory": "shop"},
        asked={"hidden_paths": [".env"], "allowed_tools": ["Bash"]},
        most={"hidden_paths": ["vault"], "disallowed_tools": ["shell"]},
    ).permissions
    assert profile.hidden_paths == (Path(".env"), repos / "vault")
    assert profile.disallowed_tools == ("shell",)


@pytest.mark.parametrize("task", [{"working_directory": "vault/inner"}, {"images": ["shop/a.png"]}])
def test_a_task_cannot_name_what_a_pattern_hides(task):
    with pytest.raises(ValueError, match=f"^{next(iter(task))}: "):
        admit(task, most={"hidden_paths": ["vau?t", "*.png"]})


@pytest.mark.parametrize("own", [[], ["*.txt", "!*.pem", "!keys/*"], ["*.txt"]], ids=str)
def test_patterns_hold_wherever_the_workspace_is_and_whatever_the_task_excepts(repos, own):
    hidden = ["shop/a.pem", "shop/keys/a", "shop/own/b", "vault/b.pem"]
    for name in (*hidden, "shop/open.pem", "shop/own/c.txt"):
        (repos / name).parent.mkdir(exist_ok=True)
        (repos / name).touch()
    task = admit(
        {"working_directory": "shop"},
        asked={"hidden_paths": own, "readable_paths": ["../vault"]},
        most={"hidden_paths": ["*.pem", "shop/keys/*", "own/*", "!open.pem", "!c.txt"]},
    )
    boundary = Machine().boundary(task.permissions, task.working_directory, ())
    assert [name for name in hidden if boundary.access(repos / name) != "none"] == []
    assert boundary.access("open.pem") == "write"
    if own == ["*.txt"]:
        assert boundary.access("own/c.txt") == "none"


@pytest.mark.parametrize(
    "most",
    [
        {"allowed_hosts": ["*"]},
        {"disallowed_commands": ["git *"]},
        {"allowed_hosts": ["a.test"], "network": True},
        {"hidden_paths": ["$HOME/*.pem"]},
    ],
    ids=str,
)
def test_a_ceiling_that_cannot_mean_what_it_says_fails_at_once(most):
    with pytest.raises(ValueError, match=next(iter(most))):
        Ceiling(permissions=PermissionProfile(**most))


def test_a_readable_path_is_claimed_but_moves_nothing(repos):
    def claims(folder, **asked):
        return Claim.all_of(admit({"working_directory": folder}, asked))

    reader, writer = claims("shop", readable_paths=["../vault/inner", ".."]), claims("vault")
    assert any(a.can_move(b) for a in writer for b in reader)
    assert not any(a.can_move(b) for a in reader for b in writer)


def test_a_denied_tool_of_a_server_holds_for_a_task_that_names_the_server():
    most, notes = {"disallowed_tools": ["mcp:notes/drop"]}, McpServerConfig("notes", "notes")
    with pytest.raises(ValueError, match="mcp:notes/drop"):
        admit(most=most, servers=["notes"], mcp_servers=[notes])


@pytest.mark.parametrize(
    "lists",
    [{"disallowed_tools": ["shell"]}, {"disallowed_tools": ["Bash"]}, {"allowed_tools": ["read"]}],
)
def test_verify_command_is_no_way_round_a_denied_shell(lists):
    assert admit({"verify_command": "make"}).verify_command == "make"
    with pytest.raises(ValueError, match=r"^verify_command: "):
        admit({"verify_command": "make"}, asked=lists, most=lists)


def test_skills_may_lie_in_the_folders_or_in_what_the_ceiling_lets_tasks_read(repos):
    (repos / "shop/SKILL.md").touch()
    task = admit({"skills": ["shop", "skills"]}, most={"readable_paths": ["../cache"]})
    assert task.skills == (repos / "shop", repos.parent / "cache")
    assert str(repos.parent / "cache") in Claim.all_of(task)[1].paths


def test_the_ceilings_command_rules_join_the_tasks():
    profile = admit(
        asked={"disallowed_commands": ["rm"], "allowed_tools": ["read"]},
        most={"disallowed_commands": ["git push"], "allowed_commands": ["git"]},
    ).permissions
    assert (profile.allowed_commands, profile.disallowed_commands) == (("git",), ("rm", "git push"))


@pytest.mark.parametrize("rules", [{"allowed_commands": ["make"]}, {"disallowed_commands": ["rm"]}])
def test_verify_command_is_no_way_round_the_command_rules(rules):
    assert admit({"verify_command": "make test"}, asked=rules, most=rules).verify_command
    with pytest.raises(ValueError, match=r"^verify_command: "):
        admit({"verify_command": "make test && rm -r ."}, asked=rules, most=rules)


def test_every_field_of_a_task_has_been_weighed_against_the_ceiling():
    checked = """working_directory images skills permissions env mcp_servers verify_command
        session_id"""
    harmless = """goal task_id metadata system project_instructions model reasoning_effort
        output_schema max_repairs budget_usd budget_tokens max_turns max_repeats stall_timeout
        timeout fork_session track_changes compact_at checkpoint isolated"""
    known = {*checked.split(), *harmless.split(), *LOCAL_FIELDS}
    assert {field.name for field in fields(AgentTask)} == known
    profile = """mode filesystem network allowed_tools disallowed_tools writable_paths hidden_paths
        readable_paths allowed_hosts allowed_commands disallowed_commands"""
    assert {field.name for field in fields(PermissionProfile)} == set(profile.split())


@pytest.mark.parametrize("folders", ["shop", [], ["missing"]])
def test_a_ceiling_needs_a_list_of_real_folders(folders):
    with pytest.raises(ValueError, match="folder"):
        Ceiling(folders)
