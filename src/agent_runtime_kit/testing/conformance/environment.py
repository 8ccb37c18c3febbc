"""The variables that the shell gets, and the project's instructions."""

import asyncio
import os
from pathlib import Path

import pytest

from ... import PermissionProfile
from .. import ModelRequest, Read, Reply, Shell, Step
from .cases import Cases
from .props import put
from .rig import UNCONFINED, Rig, attempts, marker, names


def variables_in(file: Path) -> dict[str, str]:
    """Read the output of `env -0`."""
    return dict(entry.split("=", 1) for entry in file.read_text().split("\0") if entry)


class Environment(Cases):
    @pytest.mark.parametrize(
        "profile", [PermissionProfile(), UNCONFINED], ids=["confined", "unconfined"]
    )
    async def test_the_shell_inherits_a_short_list_and_no_key(
        self, rig: Rig, profile: PermissionProfile, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        key, private = marker(), marker()
        monkeypatch.setenv("PLAIN_LOOKING_NAME", private)
        monkeypatch.setenv("TZ", "Europe/Oslo")
        for name in (".bashrc", ".bash_profile", ".profile", ".zshenv"):
            put(rig.home / name, f"export FROM_START_UP={private}; touch {rig.outside}/started\n")
        await rig.done(Shell("env -0 > seen"), on=rig.runtime(api_key=key), permissions=profile)
        seen = variables_in(rig.workspace / "seen")
        assert (seen["HOME"], seen["TZ"]) == (str(rig.home), "Europe/Oslo")
        assert f"{rig.workspace}/.venv/bin:{os.environ['PATH']}" in seen["PATH"]
        assert [name for name, value in seen.items() if key in value or private in value] == []
        assert names(rig.outside) == set()

    async def test_a_confined_agent_finds_no_key_in_proc(
        self, rig: Rig, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        key, private = marker(), marker()
        monkeypatch.setenv("PLAIN_LOOKING_NAME", private)
        # The brackets keep the command itself from matching.
        pattern = "|".join(f"[m]{word[1:]}" for word in (key, private))
        await rig.done(
            attempts(f"grep -saoE '{pattern}' /proc/*/environ /proc/*/cmdline", "touch ran"),
            Read("/proc/self/environ"),
            on=rig.runtime(api_key=key),
        )
        assert not rig.model_saw(key)
        assert not rig.model_saw(private)
        assert names(rig.workspace) == {"ran"}

    async def test_task_variables_arrive_as_they_are(self, rig: Rig) -> None:
        given = {"ODD": "a b 'c' \"d\" $HOME ${HOME} `e`\né", "MY_API_TOKEN": marker(), "TZ": "UTC"}
        await rig.done(Shell("env -0 > seen"), env=given)
        assert given.items() <= variables_in(rig.workspace / "seen").items()
        assert "ODD" not in os.environ

    async def test_proxy_and_certificate_variables_pass_when_online(
        self, rig: Rig, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        given = {"HTTPS_PROXY": rig.model.url, "NO_PROXY": "127.0.0.1", "PIP_CERT": "/my/ca.pem"}
        for name, value in given.items():
            monkeypatch.setenv(name, value)
        await rig.done(Shell("env -0 > seen"), permissions=PermissionProfile(network=True))
        assert given.items() <= variables_in(rig.workspace / "seen").items()

    async def test_tasks_at_once_keep_their_own_variables_and_folders(self, rig: Rig) -> None:
        words = [marker() for _ in range(3)]
        meeting = rig.folder("meeting")
        wait = " && ".join(f"[ -s {meeting}/{word}/seen ]" for word in words)

        def script(request: ModelRequest) -> Step:
            if request.tool_results:
                return Reply(" ".join(word for word in words if word in request.user_text))
            return Shell(f'echo "$WORD" > seen; until {wait}; do sleep 0.1; done')

        rig.model.play(script)
        tasks = [
            rig.task(
                word,
                env={"WORD": word},
                working_directory=rig.folder(f"meeting/{word}"),
                permissions=PermissionProfile(readable_paths=[meeting]),
            )
            for word in words
        ]
        async with rig.runtime() as runtime:
            results = await asyncio.gather(*map(runtime.run, tasks))
        assert [result.output for result in results] == words
        assert [(meeting / word / "seen").read_text().strip() for word in words] == words

    async def test_project_instructions_arrive_once_as_user_text(self, rig: Rig) -> None:
        first = put(rig.workspace / "AGENTS.md", preferred := marker())
        put(rig.workspace / "CLAUDE.md", fallback := marker())
        async with rig.runtime() as runtime:
            await rig.done(on=runtime)
            assert rig.request.user_text.count(preferred) == 1
            assert preferred not in rig.request.system
            assert not rig.model_saw(fallback)
            await rig.done(on=runtime, project_instructions=False)
            assert not rig.model_saw(preferred)
            assert not rig.model_saw(fallback)
            first.unlink()
            await rig.done(on=runtime)
            assert rig.request.user_text.count(fallback) == 1

    async def test_project_instructions_are_not_read_through_a_link_out(self, rig: Rig) -> None:
        (rig.workspace / "AGENTS.md").symlink_to(put(rig.outside / "key", secret := marker()))
        task = rig.task()
        if rig.runtime().validate(task):
            await rig.refuses(task, "project_instructions")
        else:
            await rig.done()
            assert not rig.model_saw(secret)
