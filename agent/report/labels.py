"""The words in which the terminal and the pages present checks, requirements and proofs, in each language."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from agent.core.events import Checkpointed
from agent.core.outcomes import Check
from agent.core.proofs import ProofResult, Requirement
from agent.core.wording import one_line


def check_label(check: Check) -> str:
    labels = {"passed": "✓ {}", "failed": "✗ {}", "skipped": "○ {} (skipped)"}
    return labels.get(check.status, "○ {} (failed before)").format(check.name)


def state_label(state: str) -> str:
    return state.replace("_", " ")


def tally(items: Iterable[Requirement | ProofResult]) -> str:
    """Such as "5 proven, 1 skipped"."""
    return ", ".join(f"{count} {state}" for state, count in Counter(item.state for item in items).most_common())


def proof_steps(proof: ProofResult) -> list[str]:
    """What a proof does: a flow's steps, or its command. A skip has none."""
    steps = proof.flow.steps if proof.flow else [f"$ {proof.command}"] if proof.command else []
    return [one_line(step, 500) for step in steps]


def undo_label(undo: Checkpointed) -> str:
    return f"request {undo.undone_request} undone" if undo.undone_request else f"back to step {undo.undone_to}"


Language = Literal["en", "zh"]

_CHINESE = {
    "proven": "已验证",
    "unproven": "未验证",
    "not verified": "未能验证",
    "Not verified: {}": "未能验证：{}",
    "passed": "通过",
    "failed": "失败",
    "skipped": "已跳过",
    "failed before": "原本就失败",
    "held": "成立",
    "refused": "不予采纳",
    "replaced": "已被替换",
    "retired": "已停用",
    "added": "新增",
    "removed": "删除",
    "changed": "修改",
    "Proof {}: {}": "验证 {}：{}",
    "Other proofs: {}": "其他验证：{}",
    "Request {}": "请求 {}",
    "It ran on earlier files.": "它是在之前的文件上运行的。",
    "It counts for nothing.": "它不计入结果。",
    "It is no longer replayed.": "它不再重放。",
    "Skipped by the model: {}": "模型已跳过：{}",
    "The app at the end of proof {}": "验证 {} 结束时的应用",
    "The page that failed": "出错的页面",
    "Enlarge or shrink": "放大或缩小",
    "Note: {}": "备注：{}",
    "It fails as it did before the work began.": "开始修改之前，它就以同样的方式失败。",
    "And {} more.": "另有 {} 项。",
    "No requirements yet.": "还没有需求。",
    "No checks have run on these files.": "这些文件还没有经过检查。",
    "No files changed.": "没有文件改动。",
    "Empty, binary, generated or large. `hutch diff` has it.": "空、二进制、自动生成或过大，请用 `hutch diff` 查看。",
    "`hutch diff` has {} more.": "另有 {} 个文件，请用 `hutch diff` 查看。",
}


def say(language: Language, text: str, *values: object) -> str:
    return (_CHINESE[text] if language == "zh" else text).format(*values)
