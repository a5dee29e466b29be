import tracemalloc

import pytest

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def edit(shared_bench):
    async def call(data, old_text, new_text, **arguments):
        await shared_bench.box.files.write("file", data)
        outcome = await shared_bench.call("edit_file", path="file", old_text=old_text, new_text=new_text, **arguments)
        return outcome, await shared_bench.box.files.read("file")

    return call


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        pytest.param(BOM + b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", BOM + b"x\r\ny\r\nz\r\nc\r\n", id="mark and CRLF"),
        pytest.param(BOM + b"a\r\n", "\ufeffa", "\ufeffb", BOM + b"b\r\n", id="mark in the arguments"),
        pytest.param(b"a\r\nb\nc\r\nd\n", "b", "x\ny", b"a\r\nx\ny\nc\r\nd\n", id="mixed endings"),
        pytest.param(b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n", id="CRLF in the arguments"),
        pytest.param(b"caf\xe9\nold\n", "old", "new", b"caf\xe9\nnew\n", id="Latin-1"),
        pytest.param(b"a.*b", ".*", r"$& \1 \g<0>", rb"a$& \1 \g<0>b", id="pattern syntax"),
        pytest.param(b"a\r\nb\r\nc", "b\n", "", b"a\r\nc", id="deletion"),
    ],
)
async def test_an_edit_changes_only_the_matched_bytes(edit, before, old, new, after):
    outcome, data = await edit(before, old, new)
    assert outcome.ok and data == after


@pytest.mark.parametrize(
    ("before", "old", "cause"),
    [
        ("old é".encode("utf-16"), "old", "UTF-16"),
        (b"x\ny\nx\ny\nx\n", "x", "lines 1, 3, 5"),
        (b"aaa", "aa", "more than once"),
        (b"text", "", "old_text is empty"),
        (b"one\n\tconst total = 1;\n", "const totl = 1;", "2\t\tconst total = 1;"),
        (b"one\n", "zzzz", "Nothing in it is close"),
    ],
)
async def test_a_refused_edit_says_why_and_leaves_the_file(edit, before, old, cause):
    outcome, data = await edit(before, old, "new")
    assert not outcome.ok and cause in outcome.text and data == before


async def test_replace_all_changes_each_match_and_counts_them(edit):
    outcome, data = await edit(b"x\r\nx\nx", "x", "xx", replace_all=True)
    assert "3 places" in outcome.text and data == b"xx\r\nxx\nxx"


async def test_an_edit_that_would_be_huge_is_refused_before_it_is_built(edit):
    tracemalloc.start()
    try:
        outcome, data = await edit(b"x" * 3000, "x", "line\n" * 10_000, replace_all=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "100 MB" in outcome.text and data == b"x" * 3000
    assert peak < 20 << 20


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        pytest.param(
            b"f:\r\n\tif a:\r\n\t\tb\r\nz\r\n",
            "    if a:\n        b\n",
            "    if a:\n        if c:\n            b\n",
            b"f:\r\n\tif a:\r\n\t\tif c:\r\n\t\t\tb\r\nz\r\n",
            id="spaces for tabs",
        ),
        pytest.param(b"f\n    a\n    b\n", "a\nb", "a\n  c\nb", b"f\n    a\n      c\n    b\n", id="no indentation"),
        pytest.param(b"f\n  a\n", "f\n    a", "f\n    a\n        b", b"f\n  a\n    b\n", id="four for two"),
        pytest.param(b"a  \n \nb\nc\n", "a\n\nb\n", "", b"c\n", id="trailing spaces"),
    ],
)
async def test_an_edit_with_other_indentation_takes_the_files(edit, before, old, new, after):
    outcome, data = await edit(before, old, new)
    assert data == after and "indentation" in outcome.text


@pytest.mark.parametrize(
    ("before", "old", "new", "cause"),
    [
        pytest.param(b"\ta\nb\n\t\ta\n", "  a", "  c", "tabs, spaces or line breaks, and fits 2 places", id="twice"),
        pytest.param(b"if a:\n  b\nc\n", "if a:\n  b\n  c", "if x:\n  b\n  c", "tabs, spaces", id="other nesting"),
        pytest.param(b"    a\n    b\n", "  a\n  b", "  a\nc", "tabs, spaces", id="a level that is unclear"),
        pytest.param(b"f(a,\tb)\n", "f(a, b)", "f(a)", "tabs, spaces", id="inside a line"),
        pytest.param(b"a\nb\n", "1\ta\n2\tb", "c", "line numbers", id="numbers in old_text"),
        pytest.param(b"a\nb\n", "a\nb", "1\ta\n2\tc", "number and a tab", id="numbers in new_text"),
        pytest.param(b"f {\n a\n b\n}", "f {\n a\n b", "g {\n // ... same ...", "would be lost", id="placeholder"),
        pytest.param("<p>你好</p>".encode("gbk"), "</p>", "世界</p>", "not UTF-8", id="Chinese into GBK"),
        pytest.param("<p>你好</p>".encode("gbk"), "你好", "hello", "not UTF-8", id="Chinese out of GBK"),
        pytest.param("表".encode("shift_jis"), "\\", "/", "not UTF-8", id="half of a character"),
    ],
)
async def test_an_edit_that_could_do_damage_is_refused_with_the_cause(edit, before, old, new, cause):
    outcome, data = await edit(before, old, new)
    assert not outcome.ok and cause in outcome.text and data == before
