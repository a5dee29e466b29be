import pytest

from agent.core.errors import ToolError
from agent.tools.placeholders import find_placeholder
from agent.tools.text import numbered, refuse_listing

HEAD = "import { db } from './db.js'\n\n"
EIGHT = "".join(f"export function f{n}() {{\n  return db.get({n})\n}}\n\n" for n in range(8))
NEW = "export function added() {\n  return 9\n}\n\n"
TAIL = "db.open()\n"
BEFORE = HEAD + EIGHT + TAIL


@pytest.mark.parametrize(
    "comment",
    [
        "// ... rest of the code remains unchanged ...",
        "// The rest of the file is the same as before",
        "// existing functions",
        "// ...",
        "...",
        "... rest of the file",
        "# ... existing code ...",
        "/* other functions omitted for brevity */",
        "{/* ...existing JSX... */}",
        "<!-- rest of the page unchanged -->",
        "-- remaining tables as before",
        "; unchanged",
        "[Rest of the document unchanged]",
        "[... 1,200 characters omitted ...]",
        "export function f0() { /* unchanged */ }",
        "export function f0() { ... }",
        "// 其余代码保持不变",
        "# ……其他函数省略……",
        "// 残りのコードは変更なし",
        "// 나머지 코드는 동일",
        "// el resto del código sin cambios",
        "// le reste du code est inchangé",
        "// Rest bleibt unverändert",
        "// остальной код без изменений",
        "// ... loput koodista ennallaan ...",
        "// ส่วนที่เหลือเหมือนเดิม...",
    ],
)
def test_a_comment_that_stands_for_lost_code_is_found(comment):
    assert find_placeholder(BEFORE, f"{HEAD}{NEW}{comment}\n{TAIL}") == (comment, 16)


def test_a_placeholder_is_found_beside_more_new_code_than_is_lost():
    more = "".join(f"const c{n} = {n}\n" for n in range(50))
    assert find_placeholder(BEFORE, f"{HEAD}// ... existing code ...\n{more}{TAIL}")
    assert find_placeholder(BEFORE, f"{HEAD}{more}// Other functions are unchanged\n")


@pytest.mark.parametrize(
    "after",
    [
        pytest.param(HEAD + "// ... rest of the code remains unchanged ...\n" + EIGHT + TAIL, id="nothing is lost"),
        pytest.param(HEAD + "// The rest of the fields stay unchanged\n" + EIGHT + "db.close()\n", id="lost elsewhere"),
        pytest.param(HEAD + "// The other functions moved to queries.js\n" + TAIL, id="moved"),
        pytest.param(HEAD + "// 其余函数已删除\n" + TAIL, id="deleted"),
        pytest.param(HEAD + "// Only the connection is needed here\n" + TAIL, id="a plain comment"),
        pytest.param(HEAD + "// Returns its input unchanged\n" + NEW + TAIL, id="about the new code"),
        pytest.param(HEAD + "// Loading...\n" + NEW + TAIL, id="dots about the new code"),
        pytest.param(HEAD + "const a = {\n...rest,\n...existing\n}\n" + TAIL, id="spread syntax"),
        pytest.param(HEAD + "show('Loading the rest...')\n" + TAIL, id="a string"),
        pytest.param(HEAD + "usage = '<name> [<name> ...]'\nrows[...] = 0\n" + TAIL, id="dots in code"),
        pytest.param(HEAD + ">>> if a:\n...     pass\n" + TAIL, id="a doctest"),
    ],
)
def test_an_honest_comment_is_no_placeholder(after):
    assert find_placeholder(BEFORE, after) is None


@pytest.mark.parametrize("before", ["", f"// ... existing code ...\n{EIGHT}"], ids=["new file", "old comment"])
def test_only_a_new_comment_in_an_old_file_counts(before):
    assert find_placeholder(before, "// ... existing code ...\n") is None


LISTING = numbered(BEFORE.splitlines(), 1)
TABLE = "1\tapple\n2\tpear\n3\tplum\n"


@pytest.mark.parametrize(
    ("path", "before", "text"),
    [
        pytest.param("a.js", BEFORE, LISTING, id="written back"),
        pytest.param("copy.js", "", LISTING, id="to a new file"),
        pytest.param("a.js", BEFORE, "import 'x'\n" + LISTING.replace("db.open", "db.start"), id="with changes"),
        pytest.param("a.js", BEFORE, numbered(BEFORE.splitlines()[9:], 10), id="a later page"),
        pytest.param("a.js", "f()\n", "1\tf()", id="one line"),
        pytest.param("a.tsv", TABLE, numbered(TABLE.splitlines(), 1), id="of a table"),
    ],
)
def test_a_numbered_listing_is_refused(path, before, text):
    with pytest.raises(ToolError, match="as read_file shows them"):
        refuse_listing(path, before, text)


@pytest.mark.parametrize(
    ("path", "before", "text"),
    [
        ("a.tsv", "", TABLE),
        ("fruit", TABLE, TABLE + "4\tfig\n"),
        ("fruit", "", "id\tname\n" + TABLE),
        ("seed.sql", "", f"COPY fruit FROM stdin;\n{TABLE}\\.\n"),
        ("numbers", "", "1\n2\n3\n"),
    ],
)
def test_a_table_with_numbered_rows_is_accepted(path, before, text):
    assert refuse_listing(path, before, text) is None
