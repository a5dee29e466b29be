"""`batch.json`: what a batch's results were made from, so that results of different inputs are never mixed."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.batch.task import SOLUTIONS
from agent.core.errors import UsageError
from agent.core.events import FORMAT
from agent.core.messages import Value
from agent.core.program import HUTCH, Program
from agent.store.journal import require_known_format

NAME = "batch.json"


class Manifest(Value):
    format: int = FORMAT
    tasks: dict[str, str]
    """Each task's hash."""
    models: dict[str, dict[str, Any]]
    """Each model's endpoint and settings."""
    agents: dict[str, Program | None] = {HUTCH: None}
    """Each agent's description. Hutch's own loop has none."""
    flags: dict[str, Any]
    attempts: int

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each agent with each model. The reference solutions need no agent."""
        return [(agent, model) for model in self.models for agent in ([HUTCH] if model == SOLUTIONS else self.agents)]

    @classmethod
    def load(cls, folder: Path) -> "Manifest | None":
        path = folder / NAME
        try:
            manifest = cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise UsageError(f"{path} is damaged, or from a newer Hutch.") from None
        require_known_format(path, manifest.format)
        return manifest

    def merged(self, old: "Manifest", folder: Path, *, models_named: bool, agents_named: bool = False) -> "Manifest":
        """Merge with the stored manifest. Tasks, attempts and named models and agents may be added."""
        if changes := self._changes_from(old, models_named) + self._agent_changes(old, agents_named):
            raise UsageError(
                f"{folder} holds a batch that this command does not match: {'; '.join(changes[:10])}. "
                "Undo that change, or name another folder with --out."
            )
        return self.model_copy(update={"models": old.models | self.models, "agents": old.agents | self.agents})

    def with_temperature(self, default: float, new: str) -> "Manifest":
        """This manifest, with another temperature for each model that had the default."""
        changed = [name for name, settings in self.models.items() if settings.get("temperature") == default]
        models = self.models | {name: self.models[name] | {"temperature": new} for name in changed}
        return self.model_copy(update={"models": models})

    def _changes_from(self, old: "Manifest", models_named: bool) -> list[str]:
        changes = [
            f"the task {id} {'has changed' if id in self.tasks else 'is gone'}"
            for id, hash in old.tasks.items()
            if self.tasks.get(id) != hash
        ]
        for name, settings in self.models.items():
            if name in old.models:
                changes += _differences(old.models[name], settings)
            elif not models_named:
                changes.append(f"the model was {', '.join(old.models)} and is {name} (--model adds one to compare)")
        if self.attempts < old.attempts:
            changes.append(f"--attempts was {old.attempts}")
        return changes + _differences(old.flags, self.flags)

    def _agent_changes(self, old: "Manifest", named: bool) -> list[str]:
        changes = []
        for name, program in self.agents.items():
            if old.agents.get(name, program) != program:
                changes.append(f"the description of the agent {name} has changed")
            elif old.agents and name not in old.agents and not named:
                changes.append(f"the agent was {', '.join(old.agents)} and is {name} (--agent adds one to compare)")
        return changes


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [f"{name} was {value} and is {new.get(name)}" for name, value in old.items() if new.get(name) != value]
