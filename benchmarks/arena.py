"""Where the contestants of `compare` take turns: their processes, models and repositories."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from statistics import median

from agent_runtime_kit.testing import Reply, ScriptedModel, Shell

MODEL_SECONDS = 0.3
KEYS = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY", "antigravity": "GEMINI_API_KEY"}
_LOG = "seq -f 'line %g of a long build log, with nothing of note in it' 4000"  # 220 KB


def environment(model, vendor):
    """All of a program's variables: it has no login but the scripted model's."""
    options = model.options(vendor)
    if vendor in KEYS:
        login = {KEYS[vendor]: options["api_key"]}
    elif vendor == "gemini-cli":
        login = {"GEMINI_API_KEY": options["api_key"], "GOOGLE_GEMINI_BASE_URL": model.url}
    else:
        login = {"OPENAI_API_KEY": options["api_key"], "OPENAI_BASE_URL": options["base_url"]}
    return {"PATH": os.environ["PATH"], **login, **options["env"]}


def make_repository(folder, files):
    for number in range(files):
        file = Path(folder, f"part{number // 100}", f"file{number}.txt")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"This is file {number}.\n" * 40)
    git = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    alone = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    for words in ("init -q", "add -A", "-c gc.auto=0 commit -qm Begin", "repack -qad"):
        subprocess.run([*git, *words.split()], env=alone, check=True)


class Contestant:
    def __init__(self, who, arena):
        self.who, self.model, self._arena = who, arena.models[who], arena
        python = arena.args.baseline if who.startswith("baseline") else sys.executable
        source = {"PYTHONPATH": arena.earlier_source()} if who == "earlier" else {}
        options = json.dumps(self.model.options(arena.vendor))
        self.process = subprocess.Popen(
            [python, Path(__file__).with_name("contestant.py"), who, arena.vendor, options],
            env=environment(self.model, arena.vendor) | source,
            cwd=arena.workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def order(self, goal="Say ok.", tasks=1, *, at_once=1, watch=False, moving=False):
        """With `moving`, each task has a repository that no task has seen."""
        arena = self._arena
        places = [arena.new_repository() if moving else arena.workspace for _ in range(tasks)]
        order = {"goal": goal, "workspaces": places, "at_once": at_once, "watch": watch}
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        if self.process.returncode is None:
            self.process.communicate()


class Arena(ExitStack):
    """One vendor's contestants. Each has its own model and home, so none warms another's."""

    def __init__(self, vendor, args):
        super().__init__()
        self.vendor, self.args = vendor, args
        self.go_on = threading.Event()
        self._folder = self.enter_context(tempfile.TemporaryDirectory())
        self.workspace = tempfile.mkdtemp(dir=self._folder)
        make_repository(self.workspace, files=20)
        self.models = defaultdict(lambda: self.enter_context(ScriptedModel(self.script)))

    def new_repository(self):
        place = tempfile.mkdtemp(dir=self._folder)
        return shutil.copytree(self.workspace, place, dirs_exist_ok=True)

    def earlier_source(self):
        place, top = tempfile.mkdtemp(dir=self._folder), Path(__file__).parents[1]
        packed = subprocess.check_output(["git", "archive", self.args.against, "src"], cwd=top)
        subprocess.run(["tar", "-xC", place], input=packed, check=True)
        return f"{place}/src"

    def script(self, request):
        """The goal says what to do. Only a task's first model call takes time."""
        done = len(request.tool_results)
        delay = 0 if done else MODEL_SECONDS
        if "Wait." in request.user_text:
            self.go_on.wait(120)
        if done and f"ran-{done}" not in request.tool_results[-1]:
            return Reply(f"Step {done} did not run: {request.tool_results[-1][:300]}")
        asked = re.search(r"Take (\d+) steps", request.user_text)
        if not asked or done == int(asked[1]):
            return Reply("ok", delay=delay)
        mark = f"printf 'ran-%s\\n' {done + 1}"
        logs = "with logs" in request.user_text and done % 5 == 0
        return Shell(f"{mark}; {_LOG}; {mark}" if logs else mark, delay=delay)

    def interleaved(self, measure, entrants, *, warm_up=None, rounds=None):
        """Return each entrant's median. With no `warm_up`, it is a new process in each round."""
        absent = ("baseline",) * (not self.args.baseline) + ("earlier",) * (not self.args.against)
        entrants = [who for who in entrants if not who.startswith(absent)]
        samples = defaultdict(list)
        with ExitStack() as stack:
            kept = {}
            for who in entrants if warm_up else ():
                kept[who] = stack.enter_context(closing(Contestant(who, self)))
                warm_up(kept[who])
            for _ in range(rounds or self.args.rounds):
                for who in entrants:
                    time.sleep(0.3)  # What one does in the background is not the next one's.
                    entered = nullcontext(kept[who]) if kept else closing(Contestant(who, self))
                    with entered as contestant:
                        samples[who] += measure(contestant)
        return {who: median(values) for who, values in samples.items()}
