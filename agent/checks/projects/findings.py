"""Reduces a failed check's output to lines that stay the same from one run to the next, so that two can be compared."""

import re
from collections.abc import Iterable

MOST_FINDINGS = 5000
TIMED_OUT = "It timed out"
_MOST_NAMED = 8

_ERROR = re.compile(
    r"(?i:\b(err(or)?|fail(ed|ure)?|fatal|cannot|blank|crashed)\b|not found|ERR_)|\w(Error|Exception)\b"
    r"|^[✖✘✗×] |^\S+\.[a-z]+:\d+:\d+|^[A-Z]{1,4}\d{3,4}\b"
)
# Totals, warnings and quoted code change when some other fault is fixed, or a line is added.
_NOISE = re.compile(
    r"(?i)\d+ (error|problem|warning|issue|fail|file|package|task)s?|\bwarn(ing)?\b|deprecated|complete log"
    r"|^>? ?\d* ?[|│]|^(at|File|raise|except|throw) "
)
_VARYING = re.compile(r"(?:/scratch)?/tmp/\S+|\b(?=[a-f]{0,40}\d)[\da-f]{6,64}\b|(?<![A-Za-z\d])\d+(?:\.\d+)?")


def error_lines(output: str) -> list[str]:
    lines = (" ".join(line[:400].split()) for line in output.splitlines())
    return [line[:200] for line in lines if _ERROR.search(line) and not _NOISE.search(line)][:MOST_FINDINGS]


def without_numbers(line: str) -> str:
    """Line numbers, times, ports and temporary names differ although the fault is the same."""
    return _VARYING.sub("#", line)


def named(findings: Iterable[str]) -> str:
    findings = list(dict.fromkeys(findings))
    more = f"; and {len(findings) - _MOST_NAMED} more" if len(findings) > _MOST_NAMED else ""
    return "; ".join(finding[:200] for finding in findings[:_MOST_NAMED]) + more
