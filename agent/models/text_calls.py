"""Tool calls that a model wrote into its answer, where the server did not pick them up."""

import json
import re
from collections.abc import Collection

from agent.models.json_values import as_dict, as_text
from agent.models.reader import RawCall

_MARKUP = re.compile(r"<tool_call>|<function=|<[｜|\s]{1,6}(?:DSML|tool.calls?.begin)|\[TOOL_CALLS\]")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_JSON_CALL = re.compile(r'\{\s*"name"\s*:\s*"([\w.-]+)"\s*,\s*"(?:arguments|parameters)"\s*:')
_NAMED_JSON = re.compile(r"^([\w.-]++)[ \t]*+\n?[ \t]*+(?=\{)", re.MULTILINE)


def recover(text: str, tools: Collection[str]) -> list[RawCall]:
    """The calls, if the text is nothing else and names only real tools. A quotation from a file must never run."""
    text = text.strip()
    if text.startswith("<tool_call>") and text.endswith("</tool_call>"):
        pieces = re.split(r"</tool_call>\s*<tool_call>", text.removeprefix("<tool_call>").removesuffix("</tool_call>"))
    elif text.startswith("```") and text.endswith("```"):
        pieces = [text[3:-3].removeprefix("json")]
    else:
        pieces = [text]
    calls = []
    for piece in pieces:
        try:
            if named := _NAMED_JSON.match(piece):
                call = {"name": named[1], "arguments": json.loads(piece[named.end() :])}
            else:
                call = as_dict(json.loads(piece))
            name, arguments = as_text(call.get("name")), call.get("arguments", call.get("parameters"))
            if name not in tools or len(call) != 2 or not isinstance(arguments, dict | str):
                return []
            calls.append(RawCall("", name, arguments if isinstance(arguments, str) else json.dumps(arguments)))
        except (ValueError, RecursionError):
            return []
    return calls


def attempted(text: str, tools: Collection[str]) -> bool:
    """Whether the model seems to have meant a call, so that its text is no final answer."""
    text = text.strip()
    if _MARKUP.search(_CODE.sub("", text)) or _JSON_CALL.match(text):
        return True
    ends_in_json = text.removesuffix("```").rstrip().endswith("}")
    return any(
        found[1] in tools and (ends_in_json or found.start() == 0)
        for pattern in (_JSON_CALL, _NAMED_JSON)
        for found in pattern.finditer(text)
    )
