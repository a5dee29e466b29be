"""Finds a comment such as `// ... rest unchanged ...` that a model wrote in place of the code itself.

Words alone can't tell it from an honest comment. It must also be new, and stand where old lines are gone.

A placeholder with no ellipsis, in a language whose words are not listed here, is not found.
"""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from agent.core.errors import ToolError

_LONGEST_LINE = 200
_SEVERAL = 3
_DOTS = r"(?:\.{3,}|…+|⋯+|。{3,}|・{3,})"
_COMMENT = re.compile(
    rf"""^(?: //+ | \#+ | \{{?/\*+ | <!-- | --\s | ;+ | %+ | '\s | !\s | \(\* | \{{\# | \{{\{{!-* | <%\#
        | @\* | (?i:rem)\s | "{{3}} ) (.*)  # a line that is a comment
    | ^( {_DOTS} (?: [ ]?\(? (?: \w+[ ]\w | [^\x00-\x7f] ) [\w ]* \)? [ ]? {_DOTS}? )? )$  # dots and words alone
    | ^[*_]? [\[(] ([^'"`=\[\]()]+) [\])] [*_]?$  # a remark in brackets
    | [{{\[>]\s* (?: /\*(.*?)\*/ | <!--(.*?)--> ) \s*[}}\]<]  # all that a block holds
    | [)>][ ]? \{{ \s*({_DOTS})\s* \}} [;,]?$
    | [{{,][ ]+ //(.*)""",
    re.VERBOSE,
)
_MARKS = " \t*/-#<>{}()[]（）【】%@=\"'"
# Dots mean the same in every language. The words are for comments that have none.
_KEPT = re.compile(
    r"unchanged|unmodified|untouched|no changes?\b|as (before|is|above|previous)|(remain|stay|are|is)s? the same"
    r"|same as (the )?(before|orig|prev)|omitted|brevity|keep (the )?(existing|rest)|(goes|go) here"
    r"|不[变變]|未[变變改]|省略|^略$|同[上前]|保持原|原[样樣]|[无無]需修改|変更(なし|無し|しない|ありません)|そのまま|同じ"
    r"|동일|생략|그대로|변경 없|sin cambios|sem (altera|mudan)|inalterad|permanece|se mantiene|omitid|inchangé"
    r"|unverändert|wie (bisher|zuvor)|bleibt gleich|invariat|ongewijzigd|bez zmian|без (изменений|змін)"
    r"|не изменил|değişmedi|aynı kal|giữ nguyên|không (thay )?đổi|tidak berubah|tetap sama|بدون تغيير|अपरिवर्तित",
    re.IGNORECASE,
)
_REST = re.compile(
    r"^(and |all |keep )?(the )?(rest|remainder|remaining|existing|other|previous|original|everything else)\b"
    r"|其[余餘他它]|原有|[现現]有|剩[余餘下]|残り|既存|その他|나머지|기존|\b(rest[eo]|restantes?|restliche\w*|reszta)\b"
    r"|остальн|решта|geri kalan|còn lại|بقية|बाकी",
    re.IGNORECASE,
)
# A comment that says where the code went does not pretend to keep it.
_GONE = re.compile(
    r"\b((re)?moved|deleted|dropped|lives? in|now in|no longer)\b(?! for brevity)|[移删刪]|削除|삭제|이동"
    r"|eliminad|movid|supprimé|déplacé|entfernt|verschoben|удал[её]н|перенес",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Signs:
    """What in a comment suggests that it stands for other lines."""

    opening_dots: bool
    closing_dots: bool
    kept: bool
    rest: bool

    def stands_for(self, lost: int, added: int, has_sequel: bool) -> bool:
        """The fewer the signs, the more must be missing at the comment's place.

        A comment with a sequel, a new line right below it, is probably about that line.
        """
        several = self.opening_dots + self.closing_dots + self.kept + self.rest > 1
        if several and self.opening_dots:
            return lost > 0
        if has_sequel:
            return several and lost - added >= _SEVERAL
        return (several and lost >= _SEVERAL) or lost - added >= (1 if self.kept else _SEVERAL)


def refuse_placeholder(before: str, after: str) -> None:
    if found := find_placeholder(before, after):
        line, lost = found
        raise ToolError(
            f"`{line}` stands in place of {lost:,} line{'s' * (lost != 1)} of the file, "
            "which would be lost: text is written "
            "exactly as you send it. The file is unchanged. Send those lines in full, or use edit_file on only the "
            "part that changes. To delete them, leave that comment out."
        )


def find_placeholder(before: str, after: str) -> tuple[str, int] | None:
    """The first placeholder's line, and how many lines it would replace."""
    if not before:
        return None
    old, new = (list(map(str.strip, text.split("\n"))) for text in (before, after))
    in_old, in_new = Counter(old), Counter(new)
    suspects = {line: signs for line in in_new - in_old if (signs := _signs(line))}
    if not suspects:
        return None
    # Lines that occur once in both versions cut them into parts that can be compared, in linear time.
    anchors = {line for line in in_new if in_old[line] == in_new[line] == 1 and _is_code(line)}
    gone = {line for line in in_old - in_new if _is_code(line)}
    fresh = {line for line in in_new - in_old if any(map(str.isalnum, line)) and line not in suspects}
    lost_after: Counter[str | None] = Counter()
    lost_before: Counter[str | None] = Counter()
    for above, part, below in _parts(old, anchors):
        lost_after[above] = lost_before[below] = sum(line in gone for line in part)
    for above, part, below in _parts(new, anchors):
        lost, added = max(lost_after[above], lost_before[below]), sum(line in fresh and _is_code(line) for line in part)
        for line, following in itertools.pairwise([*part, ""]):
            if line in suspects and suspects[line].stands_for(lost, added, following in fresh):
                return line, lost
    return None


def _signs(line: str) -> _Signs | None:
    found = _COMMENT.search(line) if len(line) <= _LONGEST_LINE else None
    if not found or _GONE.search(text := found[found.lastindex or 0].strip(_MARKS)):
        return None
    words = re.sub(_DOTS, " ", text).strip(_MARKS)
    # A lone `...` is one sign, as it is also Python.
    closes = line != "..." and re.search(f"{_DOTS}$", text)
    signs = [bool(sign) for sign in (re.match(_DOTS, text), closes, _KEPT.search(words), _REST.search(words))]
    is_sentence = len(words.split()) > 6 * sum(signs)
    return _Signs(*signs) if any(signs) and not is_sentence else None


def _is_code(line: str) -> bool:
    return any(map(str.isalnum, line)) and not line.startswith(("//", "# ", "/*", "* ", "<!--"))


def _parts(lines: list[str], anchors: set[str]) -> list[tuple[str | None, list[str], str | None]]:
    """Each run of lines, between the anchors above and below it."""
    cuts: list[tuple[int, str | None]] = [(at, line) for at, line in enumerate(lines) if line in anchors]
    pairs = itertools.pairwise([(-1, None), *cuts, (len(lines), None)])
    return [(above, lines[start + 1 : end], below) for (start, above), (end, below) in pairs]
