"""A notice from a later release of a binary, slipped into what the SDK reads from the real one."""

import json

from agent_runtime_kit import VendorTurn
from agent_runtime_kit.testing import Reply
from agent_runtime_kit.testing.conformance import Cases

NOTICE = "weather_report"


class UnknownNotice(Cases):
    async def test_field_case_an_unknown_notice_is_only_an_event(self, rig, monkeypatch):
        self.slip_in(monkeypatch)
        result = await rig.done(Reply("The answer."))
        assert result.output == "The answer."
        assert [event for event in rig.sink.of(VendorTurn) if NOTICE in event.to_json()]


class TestClaudeNotices(UnknownNotice):
    kind = "claude"

    def slip_in(self, monkeypatch):
        from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

        read = SubprocessCLITransport.read_messages

        async def read_messages(transport):
            async for message in read(transport):
                if message["type"] == "result":
                    yield {"type": "a_type_that_the_sdk_drops"}
                    yield {"type": "system", "subtype": NOTICE}
                yield message

        monkeypatch.setattr(SubprocessCLITransport, "read_messages", read_messages)


class TestCodexNotices(UnknownNotice):
    kind = "codex"

    def slip_in(self, monkeypatch):
        from openai_codex.client import CodexClient

        read, held = CodexClient._read_message, []

        def read_message(client):
            if held:
                return held.pop()
            if (message := read(client)).get("method") != "turn/completed":
                return message
            held.append(message)
            ids = {"threadId": message["params"]["threadId"]}
            return {"method": NOTICE, "params": {**ids, "turnId": message["params"]["turn"]["id"]}}

        monkeypatch.setattr(CodexClient, "_read_message", read_message)


class TestAntigravityNotices(UnknownNotice):
    kind = "antigravity"

    def slip_in(self, monkeypatch):
        from google.antigravity.connections.local.local_connection import LocalConnection

        process = LocalConnection._parse_and_process_ws_message

        async def parse_and_process(connection, raw):
            step = json.loads(raw).get("stepUpdate", {})
            if (step.get("source"), step.get("state")) == ("SOURCE_MODEL", "STATE_DONE"):
                # google-antigravity 0.1 parses strictly, so news can only come in known fields.
                notice = {"source": "SOURCE_SYSTEM", "state": "STATE_DONE", "text": NOTICE}
                notice |= {"trajectoryId": step["trajectoryId"], "stepIndex": 99}
                await process(connection, json.dumps({"stepUpdate": notice}))
            await process(connection, raw)

        monkeypatch.setattr(LocalConnection, "_parse_and_process_ws_message", parse_and_process)
