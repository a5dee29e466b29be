"""Text is UTF-8. A file in another encoding is named as such, and its encoding is never guessed."""

import codecs
import shlex

from agent.core.errors import ToolError

REPLACEMENT = "\ufffd"


def utf8(text: str) -> bytes:
    """JSON can carry half of a surrogate pair, which no file can."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(
            f"The text holds {text[error.start]!a}, which is half of a Unicode character. "
            "The file is unchanged. Send the whole character."
        ) from None


def is_utf8(data: bytes, *, whole: bool = True) -> bool:
    """Data that is not `whole` may end in the middle of a character."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data, final=whole)
    except UnicodeDecodeError:
        return False
    return True


def how_to_convert(path: str) -> str:
    file = shlex.quote(path)
    return (
        f"To convert text, find out its encoding, run `iconv -f ENCODING -t UTF-8 <{file} >/tmp/utf8 && "
        f"cat /tmp/utf8 >{file}`, and update any charset that the project declares for it."
    )


def replacement_note(text: str) -> list[str]:
    """A line to go with output that was decoded already, if bytes were lost in that."""
    return [f"[{REPLACEMENT} stands for bytes that are not UTF-8.]"] if REPLACEMENT in text else []
