"""The prompts, which are the Markdown files of this folder. A system prompt joins several."""

from pathlib import Path


def prompt(name: str) -> str:
    return (Path(__file__).parent / f"{name}.md").read_text(encoding="utf-8").strip()
