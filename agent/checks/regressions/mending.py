"""Reads whether the user asked, in English or Chinese, for something to be fixed that the starting project fails."""

import re
from collections.abc import Sequence

from agent.checks.regressions.permission import NEGATION, clauses

_RUNNING = r"server|app\b|site\b|page|start(s|up)?\b|crash|blank|启动|运行|服务|页面|白屏|崩溃|应用"
_NAMES = {
    "tests": r"\btests?\b|\bspecs?\b|\bsuite\b|jest|vitest|mocha|pytest|测试|用例",
    "build": r"\bbuilds?\b|compil|bundl|syntax|构建|编译|打包|语法",
    "types": r"\btype[- ]?(error|check)|\btypes\b|typescript|\btsc\b|mypy|类型",
    "lint": r"lint|ruff|flake8|代码检查",
    "install": r"install|dependenc|安装|依赖",
}
_ANY_NAME = re.compile("|".join([*_NAMES.values(), _RUNNING]))
_FIX = r"\b(fix|mend|repair|resolve|debug|sort out|clean up)"
_FIX_ZH = r"修复|修好|修一?下|修正|修掉|解决|搞定"
_SUCCEED = r"\b(pass(es|ing)?|green|work(s|ing)?|run(s|ning)?|succeeds?|builds?|compiles?|starts?)(?: again)?$"
_MENDING = re.compile(
    rf"{_FIX}\b|\b(make|get|ensure|must|should)\b.*{_SUCCEED}|{_FIX_ZH}|(让|使|确保|保证).*(通过|起来|正常|成功)"
)
_BROKEN = re.compile(
    r"\b(fail|broke|crash|error|red\b|blank)|(n['’]t|not|no longer) (work|pass|start|run|build|compile|load|install)"
    r"|失败|报错|错误|坏|挂了|不通过|没通过|不过|不了|不起来|崩溃|白屏|无法"
)
_LEAVE = re.compile(r"\b(leave|ignore|unrelated|known|never mind)\b|不用管|不要管|别管|忽略|无关|已知")
_EVERYTHING = re.compile(
    rf"{_FIX} (everything|ci|(the|this|my) (project|repo)|(all )?(the )?(errors|failures))$|所有(错误|问题)"
)
_IT = re.compile(
    rf"({_FIX}|make|get) (it|them|this|that|these|those)( \w+)?$|^(请|帮我|帮忙)*({_FIX_ZH})(一下|它们?)?吧?$"
)


def asked_to_mend(requests: Sequence[str], check: str, findings: Sequence[str] = ()) -> bool:
    """`findings` may name files, which a request can name in place of the check. The last word on the matter counts."""
    files = {
        re.escape(name.lower()) for line in findings[:50] for name in re.findall(r"[\w-]+(?:\.[a-z]\w*)+(?=:)", line)
    }
    about = re.compile("|".join([_NAMES.get(check, _RUNNING), *(files if check == "tests" else ())]))
    asked = False
    for request in requests:
        parts = [clause for clause in clauses([request]) if clause]
        topic = False  # Whether the last thing named was this check.
        for clause in parts:
            if about.search(clause) or _ANY_NAME.search(clause):
                topic = bool(about.search(clause))
            fixing = _MENDING.search(clause)
            if topic and (_LEAVE.search(clause) or (fixing and NEGATION.search(clause[: fixing.start() + 1]))):
                asked = False
            elif fixing and (_EVERYTHING.search(clause) or (_IT.search(clause) and (topic or len(parts) == 1))):
                asked = True
            elif about.search(clause) and (fixing or len(parts) == 1):
                # "Fix the page's title" is about a feature, as is "fix the typo in the tests".
                asked |= bool(_BROKEN.search(clause) or (fixing and _is_the_object(clause, about)))
    return asked


def _is_the_object(clause: str, about: re.Pattern[str]) -> bool:
    rest = re.sub(
        r"\b(please|and|sure|that|the|my|our|all|unit|dev|again|script|issues|problems|warnings)\b", "", clause
    )
    rest = re.sub(rf"{_FIX}\b|\b(make|get|ensure|must|should|to)\b|{_SUCCEED}", "", about.sub(" ", rest))
    return (
        len(
            re.sub(
                rf"{_FIX_ZH}|让|使|确保|保证|通过|起来|正常|成功|请|帮我|所有|全部|单元|问题|项目|[都能的跑\W]",
                "",
                rest,
            )
        )
        <= 3
    )
