import json

import pytest

from sandbox.mirror.paths import JSON_PAGE, File, Page, parse_python
from sandbox.mirror.pypi_pages import read, render

URL = "https://index.example.com/simple/a/"
HTML = b"""<base href="https://files.example.com/x/"><a href="?sort=name">Name</a><a href="a-1.0.win32.exe">old</a>
<a href="a-1.0%2Bcpu-py3-none-any.whl#sha256=11" data-requires-python="&gt;=3.9" data-yanked="a &quot;bug&quot;"
   data-dist-info-metadata="sha256=22">a</a>
<a href="//me:password@other.example.com/y/a-1.0.tar.gz" data-yanked data-upload-time="2020-01-01T00:00:00Z">a</a>"""


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/simple/Zope.Interface/", Page("zope-interface")),
        ("/root/dev/+simple/a_b/", Page("a-b")),
        ("/whl/cpu/torch/", None),
        ("/simple/", None),
        ("/simple/../", None),
        ("/simple/a%2Fb/", None),
        ("/p/a-1.0%2Bcpu-py3-none-any.whl.metadata", File("a-1.0+cpu-py3-none-any.whl", True)),
        ("/p/a-1.0.tar.gz", File("a-1.0.tar.gz")),
        ("/p/a-1.0.tar.gz.metadata", None),
        ("/a-1-py3-none-any.whl", File("a-1-py3-none-any.whl")),
        ("/archive/main.zip", None),
        ("/npm-name-2.zip", None),
        ("/@scope/npm-name-2.zip", None),
        ("/left/-/left-1.0.0.tgz", None),
    ],
)
def test_what_a_path_asks_for(path, expected):
    assert parse_python(path) == expected


def test_a_page_under_any_prefix_is_known_by_what_the_client_accepts():
    assert parse_python("/whl/cpu/torch/", JSON_PAGE) == Page("torch")


def test_an_old_archive_may_belong_to_several_names():
    assert File("Py-3to2-1.0-1.tar.gz").pages == [Page("py-3to2-1-0"), Page("py-3to2"), Page("py")]


def test_html_becomes_json_with_all_that_it_says():
    page = json.loads(render(read(HTML, URL, is_json=False), "a", lambda _: True, as_json=True))
    assert page["files"] == [
        {
            "filename": "a-1.0+cpu-py3-none-any.whl",
            "url": "https://files.example.com/x/a-1.0%2Bcpu-py3-none-any.whl",
            "hashes": {"sha256": "11"},
            "requires-python": ">=3.9",
            "yanked": 'a "bug"',
            "core-metadata": {"sha256": "22"},
        },
        {
            "filename": "a-1.0.tar.gz",
            "url": "https://other.example.com/y/a-1.0.tar.gz",
            "hashes": {},
            "yanked": True,
            "upload-time": "2020-01-01T00:00:00Z",
        },
    ]


def test_the_html_for_old_clients_says_the_same():
    listing = read(HTML, URL, is_json=False)
    again = read(render(listing, "a", lambda _: True, as_json=False).encode(), URL, is_json=False)
    assert again.files[0] == listing.files[0] and again.files[1].yanked is True


def test_sizes_and_versions_are_kept():
    file = {"filename": "a-1.zip", "url": "a-1.zip", "hashes": {}, "size": 5, "yanked": False, "requires-python": None}
    listing = read(json.dumps({"files": [file], "versions": ["1"]}).encode(), URL, is_json=True)
    page = json.loads(render(listing, "a", lambda _: True, as_json=True))
    assert (page["meta"], page["versions"], page["files"][0]["size"]) == ({"api-version": "1.1"}, ["1"], 5)
