"""Reads whether the user asked, in English or Chinese, for a check to be removed. In doubt, they did not."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

Removable = Literal["build", "types", "lint", "tests", "some tests", "a feature"]

_CODE_BLOCK = re.compile(r"(?s)```.*?(```|\Z)")
_CLAUSE_END = re.compile(r"[.!?;:,](?!\S)|[\n。！？；：，]|\b(?:but|then|because|since|so)\b|但是?|然后")
# "Don't skip, disable or remove" is one clause.
_NEGATED_LIST = re.compile(r"(?:\bnot|n['’]t|\bnever|\bwithout)(?: \w+,){1,6}")
NEGATION = re.compile(
    r"\b(not|never|without|avoid|no|dont|cannot|if|unless|why|who|instead of|rather than)\b|n['’]t"
    r"|不要|不能|不许|不准|不得|不可|不用|不应|不该|不想|不是|不删|(?<![分特区级类识])别|勿|禁止|严禁|避免|如果|为什么|谁"
)
_KEEP = re.compile(r"\b(keep|restore|back)\b|保留|恢复|加回")
_LEAD = r"(?:^|\band )(?:[-*\d) ]|please|just|also|now|ok|yes|let's|(?:can|could) you|you (?:can|may|should)"
_LEAD += r"|i want(?: you)? to|feel free to|go ahead|it's (?:ok|fine) to)*"
_VERB = r"(?:remove|delete|drop|disable|skip|get rid of|take out|turn off)"
_DONE = r"(?:can|should|must|may) (?:go|be (?:removed|deleted|dropped|disabled|skipped))"
_LEAD_ZH = r"(?:^|并且?|同时|顺便)(?:[-*\d、 ]|请|你|帮我|麻烦|可以|直接|先|再|也|就)*"
_VERB_ZH = r"(?:删除|删掉|删去|删了|移除|去掉|去除|禁用|跳过|关掉)"
# A word that describes the object. After a preposition, the tests are only the place of what is removed.
_WORD = r"(?:(?!(?:from|in|of|for|to|and|that|which|when|until|with|on|by|run|fix|add|make)\b)[\w./-]+ )"
_WHOLE = r"(?:(?:all|of|the|my|our|these|those|unit|whole|entire|npm) ){0,4}"
_END = r"(?: (?:script|step|suite|command)s?)?(?= (?:and|too|please|entirely|completely|from (?:the )?(?:pa|pr))|$)"
_PART = r"(?:tests?|specs?)(?: (?:file|case)s?)?(?= (?:and|too|for|of|that|which|in|from|about|named|called)\b|$)"
_WHOLE_ZH = r"(?:所有|全部|整个|这些|单元|的|项目[里中]|package\.json ?[里中]| )*"
_NAMES: dict[Removable, tuple[str, str]] = {
    "build": ("build", "构建|编译|打包|build"),
    "types": ("type[- ]?check(?:s|ing)?|typescript", "类型检查|typecheck|typescript"),
    "lint": ("lint(?:er|ing)?|eslint|oxlint|ruff", "代码检查|lint|eslint|ruff"),
    "tests": ("tests|test(?= script| suite| command)|testing|jest|vitest|mocha", "测试|test|jest|vitest|mocha"),
}


def _asking(thing: str, thing_zh: str) -> re.Pattern[str]:
    english = rf"{_LEAD}{_VERB} {thing}"
    verb_first = rf"{_LEAD_ZH}{_VERB_ZH}{thing_zh}(?:吧|了|即可|就行|$|[和并、])"
    thing_first = rf"{_LEAD_ZH}[把将]?{thing_zh}(?:都|也|全部?|可以)*{_VERB_ZH}(?:吧|了|即可|就行|$|并)"
    return re.compile(f"{english}|{verb_first}|{thing_first}")


_ASKING: dict[Removable, re.Pattern[str]] = {
    what: re.compile(
        _asking(f"{_WHOLE}(?:{name}){_END}", f"{_WHOLE_ZH}(?:{name_zh}) ?(?:脚本|步骤|命令)?").pattern
        + rf"|^{_WHOLE}(?:{name})(?: script| step)? {_DONE}"
    )
    for what, (name, name_zh) in _NAMES.items()
}
_ASKING["some tests"] = _asking(
    rf"(?:all of )?{_WORD}{{0,4}}(?:{_PART}|\S+\.(?:test|spec)\.\w+)",
    r"(?:[^并和后让使]{0,20}测试(?:用例|文件)?| ?\S+\.(?:test|spec)\.\w+ ?)",
)
_ASKING["a feature"] = _asking(r"\S", ".{1,40}")


def asked_to_remove(requests: Sequence[str], what: Removable) -> bool:
    """The last word on the matter counts. Who gives up all tests gives up some of them too."""
    patterns = [_ASKING[what], *[_ASKING["tests"]] * (what == "some tests")]
    names = _NAMES.get("tests" if what == "some tests" else what)
    asked = False
    for clause in clauses(requests):
        negated = NEGATION.search(clause)
        if any(pattern.search(clause[: negated.start()].strip() if negated else clause) for pattern in patterns):
            asked = not re.search(r"\b(if|unless)\b|不行|不可以|不允许", clause)
        elif names and re.search("|".join(names), clause):
            forbidden = negated and re.search(f"remov|delet|{_VERB}|{_VERB_ZH}|删", clause)
            asked = asked and not (forbidden or _KEEP.search(clause))
    return asked


def clauses(requests: Sequence[str]) -> Iterator[str]:
    for request in requests:
        text = re.sub(r"[`\"“”]", "", _CODE_BLOCK.sub("\n", request.lower()))
        text = _NEGATED_LIST.sub(lambda found: found[0].replace(",", ""), text)
        # A longer clause is pasted text.
        yield from (" ".join(clause.split()) for clause in _CLAUSE_END.split(text) if len(clause) <= 300)
