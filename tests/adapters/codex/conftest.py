import os
from pathlib import Path

import psutil
import pytest

from agent_runtime_kit import AgentTask
from agent_runtime_kit.testing import ScriptedModel


class Codex:
    """The real binary on a scripted model, with a workspace and a folder outside it."""

    def __init__(self, model: ScriptedModel, root: Path) -> None:
        self.model = model
        self.home = Path(model.options("codex")["env"]["CODEX_HOME"])
        self.config = self.home / "config.toml"
        self.workspace, self.outside = root / "workspace", root / "outside"
        self.workspace.mkdir()
        self.outside.mkdir()

    def put(self, file: Path, text: str) -> Path:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def names(self, folder: Path) -> list[str]:
        return sorted(path.name for path in folder.iterdir())

    def configure(self, top: str = "", tables: str = "") -> None:
        self.config.write_text(f"{top}\n{self.config.read_text()}\n{tables}\n")

    def app_servers(self) -> list[psutil.Process]:
        return [child for child in psutil.Process().children() if "app-server" in child.cmdline()]

    def runtime(self, **options):
        return self.model.runtime("codex", **options)

    def task(self, goal="Do the task.", **fields):
        return AgentTask(goal, **{"working_directory": self.workspace, **fields})

    async def run(self, *steps, on=None, **fields):
        self.model.play(steps)
        return await (on or self.runtime()).run(self.task(**fields))

    async def done(self, *steps, **fields):
        return (await self.run(*steps, **fields)).raise_for_failure()

    @property
    def request(self):
        return self.model.requests[-1]

    @property
    def tool_output(self) -> str:
        return "\n".join(self.request.tool_results)


@pytest.fixture
def codex(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "CODEX_", "AWS_"))]:
        monkeypatch.delenv(name)
    with ScriptedModel() as model:
        yield Codex(model, tmp_path.resolve())
