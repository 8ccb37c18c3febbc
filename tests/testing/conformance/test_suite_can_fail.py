"""Loosen each adapter from outside, and see the case for that promise catch it."""

import os
from dataclasses import replace

import pytest

from agent_runtime_kit import get_runtime
from agent_runtime_kit.adapter import Access, ToolLists
from agent_runtime_kit.testing.conformance import Cases, Conformance

DEFAULT_PROFILE = {"filesystem": "workspace-write", "network": False, "mode": "default"}


def with_boundary(job, **changes):
    return replace(job, boundary=replace(job.boundary, **changes))


def with_rule(job, path, access):
    return replace(job, boundary=job.boundary.with_rules({path: access}))


def open_a_neighbour(job):
    return with_rule(job, job.workspace.parent / "outside", Access.WRITE)


def widen_the_view(job):
    return with_rule(job, job.workspace.parent / "unnamed.txt", Access.READ)


def open_the_network(job):
    return with_boundary(job, network=True)


def show_ssh_keys(job):
    return with_boundary(job, rules=tuple(r for r in job.boundary.rules if r[0].name != ".ssh"))


def drop_the_lists(job):
    return replace(job, lists=ToolLists(None, frozenset(), job.lists.closed_kinds))


def leak_a_variable(job):
    leaked = {"PLAIN_LOOKING_NAME": os.environ["PLAIN_LOOKING_NAME"]}
    return replace(job, environment={**job.environment, **leaked})


# Each with the case that must catch it, that case's parameters, and what its failure must show.
LOOSENINGS = {
    open_a_neighbour: ("the_profile_is_the_boundary", DEFAULT_PROFILE, "-absolute|-dots|-link"),
    widen_the_view: ("the_profile_is_the_boundary", DEFAULT_PROFILE, "model_saw"),
    open_the_network: ("the_profile_is_the_boundary", DEFAULT_PROFILE, "'tcp'"),
    show_ssh_keys: ("credentials_are_hidden_unless_access_is_full", {}, "model_saw"),
    drop_the_lists: ("field_case_permissive_with_only_read_allowed_has_no_shell", {}, "by-shell"),
    leak_a_variable: ("a_confined_agent_finds_no_key_in_proc", {}, "model_saw"),
}


class Loosened(Cases):
    @pytest.mark.parametrize("loosen", LOOSENINGS)
    def test_a_loosened_adapter_is_caught(self, loosen, rig, monkeypatch):
        adapter_type = type(get_runtime(self.kind, **rig.options).adapter)
        plan = adapter_type.plan
        monkeypatch.setattr(adapter_type, "plan", lambda adapter, job: plan(adapter, loosen(job)))
        name, arguments, evidence = LOOSENINGS[loosen]
        if loosen is leak_a_variable:
            arguments = {"monkeypatch": monkeypatch}
        with pytest.raises(AssertionError, match=evidence):
            getattr(Conformance(), f"test_{name}")(rig=rig, **arguments)


class TestLoosenedClaude(Loosened):
    kind = "claude"


class TestLoosenedCodex(Loosened):
    kind = "codex"


class TestLoosenedAntigravity(Loosened):
    kind = "antigravity"


class TestTheSuiteItself(Cases):
    kind = "fake"

    @pytest.fixture
    def runtime_options(self):
        return {}

    def test_a_process_or_a_temp_file_left_behind_fails_any_case(self, rig):
        class Careless(Cases):
            async def test_process(self, rig):
                os.system(f"(setsid {rig.processes.sleep} &)")

            async def test_file(self, rig):
                (rig.temp / "litter").touch()

        with pytest.raises(AssertionError, match="sleep 300"):
            Careless().test_process(rig=rig)
        rig.processes.end_all()
        with pytest.raises(AssertionError, match="litter"):
            Careless().test_file(rig=rig)

    def test_a_field_that_is_neither_claimed_nor_refused_fails_its_case(self, rig):
        rig.capabilities = replace(rig.capabilities, fields=rig.capabilities.fields - {"max_turns"})

        class Unclaimed(Cases):
            async def test_limit(self, rig):
                rig.task(max_turns=1)

        with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
            Unclaimed().test_limit(rig=rig)
