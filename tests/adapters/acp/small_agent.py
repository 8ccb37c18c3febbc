"""An ACP agent with one tool, on Chat Completions. With `eager`, it makes up a call of its own."""

import json
import os
import subprocess
import sys
import urllib.request

TOOL = {"type": "function", "function": {"name": "sh", "parameters": {"type": "object"}}}
messages = [{"role": "system", "content": "You are small."}]


def ask():
    body = json.dumps({"model": "its-own", "messages": messages, "tools": [TOOL]}).encode()
    key = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, body, key)) as response:
        messages.append(json.load(response)["choices"][0]["message"])
    if "eager" in sys.argv and "tool_calls" not in messages[-1]:
        return [{"id": "own", "function": {"name": "sh", "arguments": '{"line": "true"}'}}]
    return messages[-1].get("tool_calls")


def run(function):
    if function["name"].lower() != "sh":  # Like some real agents, it mends a name's case.
        return "No such tool."
    return subprocess.getoutput(json.loads(function["arguments"])["line"])


def answer(method, params):
    if method != "session/prompt":
        return {"protocolVersion": 1, "sessionId": "only"}
    messages.append({"role": "user", "content": params["prompt"][0]["text"]})
    while "deaf" not in sys.argv and (calls := ask()):
        messages.extend(
            {"role": "tool", "tool_call_id": call["id"], "content": run(call["function"])}
            for call in calls
        )
    return {"stopReason": "end_turn"}


print("A greeting that is not JSON.")
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request["params"])
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
