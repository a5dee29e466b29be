"""The stand-ins for outside hosts. Mocks on loopback play npm, shadcn and Prisma. The packages are model-written."""

import gzip
import io
import tarfile

import pytest

from sandbox.mirror import MirrorError
from sandbox.mirror.standins import HOST_HEADER, Request, archives
from sandbox.mirror.standins.fonts import Family, Style, families_of
from sandbox.mirror.standins.scripts import read_script
from tests.standins import COMMIT, ENGINE, outside_hosts, publish_fonts

FONTS = "fonts.googleapis.com/css2?family="


@pytest.fixture
def outside(registry):
    with outside_hosts(registry) as outside:
        yield outside


@pytest.fixture
def mirror(start, outside):
    def mirror(**settings):
        client = start(**{"shadcn_url": f"{outside.url}/r", "prisma_url": outside.url, **settings})

        async def get(address):
            host, _, path = address.partition("/")
            return await client.ask(f"/{path}", headers={HOST_HEADER: host}, allow_redirects=False)

        client.get = get
        return client

    return mirror


@pytest.fixture
def libraries(registry):
    publish_fonts(registry)
    registry.publish("plot", "1.2.0", {"plot.js": "source 1.2", "dist/plot.js": "1.2", "old.min.js": "old 1.2"})
    registry.publish("plot", "1.10.0", {"dist/plot.js": "1.10", "old.min.js": "old 1.10"})
    registry.publish("plot", "3.0.0-beta.1", {"dist/plot.js": "beta"})
    files = {"dist/plot.js": "2.0", "dist/umd.js": "umd", "a.css": "css"}
    registry.publish("plot", "2.0.0", files, unpkg="./dist/umd.js", jsdelivr="dist/umd", main="dist/plot.js")
    registry.publish("three", "0.128.0", {"build/three.min.js": "three"})
    files = {"tailwindcss.js": "play", "tailwindcss-with-forms.js": "forms", "3.4.1/tailwindcss.js": "3.4.1"}
    registry.publish("tailwindcss-cdn", "3.4.10", files)


async def test_a_cdns_address_gives_the_packages_file(mirror, libraries):
    expected = {
        "unpkg.com/plot@1.2.0/dist/plot.js": "1.2",
        "unpkg.com/plot@1/dist/plot.js": "1.10",
        "unpkg.com/plot@~1.2/dist/plot.js": "1.2",
        "unpkg.com/plot@%5E1.2.0/dist/plot.js?v=1": "1.10",
        "unpkg.com/plot@3.0.0-beta.1/dist/plot.js": "beta",
        "unpkg.com/plot@latest/dist/plot.js": "2.0",
        "cdn.jsdelivr.net/npm/plot": "umd",
        "cdn.jsdelivr.net/npm/plot@2/a.min.css": "css",
        "cdn.jsdelivr.net/npm/plot/old.min.js": "old 1.10",
        "cdnjs.cloudflare.com/ajax/libs/Plot/1.2.0/plot.min.js": "1.2",
        "cdnjs.cloudflare.com/ajax/libs/three.js/r128/three.min.js": "three",
        "cdn.tailwindcss.com/": "play",
        "cdn.tailwindcss.com/3.4.1": "3.4.1",
        "cdn.tailwindcss.com/3.4.17?plugins=forms,line-clamp": "forms",
    }
    client = mirror()
    assert {address: (await client.get(address)).body.decode() for address in expected} == expected
    assert (await client.get("unpkg.com/plot")).headers["Location"] == "/plot@2.0.0/dist/umd.js"
    served = [(event.host, event.detail) for event in client.events if event.kind == "served"]
    assert served.count(("unpkg.com", "plot@1.2.0")) == 1


async def test_what_the_cdn_lacks_too_is_missing_and_what_only_hutch_lacks_is_refused(mirror, libraries):
    expected = {
        "unpkg.com/plot@2/dist/plot.min.js": 404,
        "unpkg.com/plot@9/dist/plot.js": 404,
        "unpkg.com/plot@2/../../../etc/passwd": 404,
        "unpkg.com/plot@%0d%0a%ff/a.js": 404,
        "unpkg.com/%0d%0a/a.js": 404,
        "unpkg.com/absent": 404,
        "cdn.jsdelivr.net/npm/plot@2.0.0/old.min.js": 404,
        f"{FONTS}Absent": 400,
        "cdn.jsdelivr.net/gh/someone/plot/plot.js": 403,
        "cdnjs.cloudflare.com/ajax/libs/absent/1.0.0/absent.js": 403,
        "fonts.gstatic.com/s/inter/v1/a.woff2": 403,
    }
    client = mirror()
    assert {address: (await client.get(address)).status for address in expected} == expected
    assert [event.kind for event in client.events] == ["refused"] * 3


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("family=Open+Sans", [Family("Open Sans", (Style(),))]),
        (
            "family=A:ital,opsz,wght@0,9..40,100..900;1,9..40,700",
            [Family("A", (Style(False, 100, 900), Style(True, 700, 700)), ("opsz",))],
        ),
        (
            "family=A:300,700italic|B:bold",
            [Family("A", (Style(False, 300, 300), Style(True, 700, 700))), Family("B", (Style(False, 700, 700),))],
        ),
        ("family=A'}body{&family=../x", []),
    ],
)
def test_both_of_googles_ways_to_ask_for_fonts_are_read(query, expected):
    assert families_of(Request("", "", query)) == expected


async def test_a_font_has_googles_layout_and_its_files_load(mirror, libraries):
    client = mirror()
    sheet = await client.get(f"{FONTS}Wide+Sans:wght@100..900&family=Old:wght@700&family=Absent&display=swap")
    lines = sheet.body.decode().splitlines()
    assert [line for line in lines if line.startswith("/*")] == ["/* latin-ext */", "/* [4] */", "/* latin */"]
    assert {"  font-family: 'Wide Sans';", "  font-weight: 100 900;", "  font-display: swap;"} <= set(lines)
    urls = [line.partition("https://")[2].partition(")")[0] for line in lines if "src:" in line]
    assert [(await client.get(url)).body for url in urls] == [b"latin-ext", b"4", b"old"]


async def test_all_that_was_served_is_served_offline_and_a_miss_is_hutchs_failure(mirror, libraries, registry, outside):
    addresses = [
        "cdn.jsdelivr.net/npm/plot@1/dist/plot.js",
        "esm.sh/plot@2",
        f"{FONTS}Old:wght@700&family=Absent",
        "ui.shadcn.com/r/styles/base-nova/button.json",
        f"binaries.prisma.sh{ENGINE}.gz",
    ]
    online, offline = mirror(), mirror(offline=True)
    before = [await online.get(address) for address in addresses]
    asked = len(registry.requests) + len(outside.requests)
    after = [await offline.get(address) for address in addresses]
    assert [(200, reply.body) for reply in before] == [(reply.status, reply.body) for reply in after]
    assert (await offline.get(f"{FONTS}Wide+Sans")).status == 424
    assert offline.events[-1].kind == "failed"
    assert len(registry.requests) + len(outside.requests) == asked


async def test_only_listed_items_and_released_engines_are_asked_for(mirror, outside):
    client = mirror()
    refused = [
        "ui.shadcn.com/r/styles/base-nova/secret.json",
        "ui.shadcn.com/r/styles/secret/button.json",
        "ui.shadcn.com/r/colors/secret.json",
        "ui.shadcn.com/init?base=base&style=nova&font=secret",
        "ui.shadcn.com/init?base=secret&style=nova",
        f"binaries.prisma.sh{ENGINE.replace(COMMIT, 'b' * 40)}.gz",
        f"binaries.prisma.sh{ENGINE.replace('debian', 'secret')}.gz",
    ]
    assert {(await client.get(address)).status for address in refused} == {403, 404}
    indexes = {"/r/styles/index.json", "/r/config.json", "/r/styles/base-nova/registry.json", "/r/colors/index.json"}
    assert {request.path for request in outside.requests} == indexes


@pytest.mark.parametrize("fault", ["down", "not found", "a web page", "a bad setting"])
async def test_an_engine_that_cannot_be_fetched_is_hutchs_failure_and_is_not_kept(mirror, outside, fault):
    client = mirror(prisma_url="no address") if fault == "a bad setting" else mirror()
    outside.fail({"down": 503, "not found": 404, "a web page": 200}.get(fault, 503))
    reply = await client.get(f"binaries.prisma.sh{ENGINE}.gz")
    assert (reply.status, [event.kind for event in client.events]) == (424, ["failed"])
    outside.recover()
    assert gzip.decompress((await mirror().get(f"binaries.prisma.sh{ENGINE}.gz")).body) == b"engine"


def archive(*members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, fields in members:
            member = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(member, field, value)
            tar.addfile(member, io.BytesIO(bytes(member.size)))
    return iter([packed.getvalue()])


def test_only_an_archives_regular_files_are_read():
    link = {"type": tarfile.SYMTYPE, "linkname": "/etc/passwd"}
    members = [("package/a", {"size": 3}), ("package/link", link), ("other/b/c", {"size": 2})]
    assert archives.unpack(archive(*members), io.BytesIO(), 10**6) == {"a": (0, 3), "b/c": (3, 2)}


@pytest.mark.parametrize(
    "members",
    [
        [("package/a", {"size": 600_000}), ("package/b", {"size": 600_000})],
        [("package/a", {"pax_headers": {"comment": "a" * 200_000}})],
        [(f"package/{number}", {}) for number in range(11)],
    ],
    ids=["bytes", "header", "files"],
)
def test_an_archive_is_bounded(members, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 10)
    with pytest.raises(MirrorError):
        archives.unpack(archive(*members), out := io.BytesIO(), 10**6)
    assert out.tell() <= 10**6


def test_imports_are_found_in_code_and_not_in_its_texts_or_comments():
    source = (
        """/* 注 import "no" */ import a from 'a'; export { a as default } from "./b"; `import("no")`; import('c')"""
    )
    script = read_script(source.encode())
    assert sorted(name for _, _, name in script.imports) == ["./b", "a", "c"]
    assert {source.encode()[start:end] for start, end, _ in script.imports} == {b"'a'", b'"./b"', b"'c'"}
    assert script.is_module and script.has_default
