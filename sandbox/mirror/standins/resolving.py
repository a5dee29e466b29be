"""Which file of a package an import means, by the rules of Node and of bundlers for the browser."""

import posixpath

from sandbox.mirror.standins.archives import Package

NODE_MODULES = {
    *("assert", "async_hooks", "buffer", "child_process", "cluster", "console", "constants", "crypto", "dgram", "dns"),
    *("domain", "events", "fs", "http", "http2", "https", "inspector", "module", "net", "os", "path", "perf_hooks"),
    *("process", "punycode", "querystring", "readline", "repl", "stream", "string_decoder", "timers", "tls", "tty"),
    *("url", "util", "v8", "vm", "worker_threads", "zlib"),
}
_ENDINGS = ("", ".js", ".mjs", ".cjs", ".json", "/index.js", "/index.mjs")
_MOST_NESTED = 10


def entry_file(package: Package, subpath: str, *, required: bool) -> str | None:
    """The file for `name/subpath`. `required` says that CommonJS asks."""
    exports = package.manifest.get("exports")
    if not (isinstance(exports, dict) and any(key.startswith(".") for key in exports)):
        exports = {".": exports}
    if target := mapped(exports, f"./{subpath}" if subpath else ".", required=required):
        return file_at(package, target)
    manifest = package.folders.get(subpath, {}) if subpath else package.manifest
    fields = ("browser", "main", "module") if required else ("module", "browser", "main")
    mains = [posixpath.join(subpath, main) for name in fields if isinstance(main := manifest.get(name), str)]
    return next((found for path in (*mains, subpath or "index") if (found := file_at(package, path)) is not None), None)


def file_at(package: Package, path: str) -> str | None:
    """The file for a path that may lack its ending. It is empty if the package leaves the file out in a browser."""
    found = _with_ending(package, path)
    for name, other in package.table("browser").items():
        if found and _with_ending(package, name) == found:
            return _with_ending(package, other) if isinstance(other, str) else ""
    return found


def mapped(table: dict[str, object], key: str, *, required: bool) -> str | None:
    """Look a key up in the `exports` or `imports` of a package.json."""
    conditions = ("browser", "production", "default", *(("require",) if required else ("import", "module")))
    if key in table:
        return _chosen(table[key], conditions)
    for pattern in sorted(table, key=lambda pattern: (-pattern.find("*"), -len(pattern))):
        start, star, end = pattern.partition("*")
        if star and key.startswith(start) and key.endswith(end) and (target := _chosen(table[pattern], conditions)):
            return target.replace("*", key.removeprefix(start).removesuffix(end))
    return None


def _chosen(target: object, conditions: tuple[str, ...], depth: int = 0) -> str | None:
    if isinstance(target, dict):
        target = [value for condition, value in target.items() if condition in conditions]
    if isinstance(target, list) and depth < _MOST_NESTED:
        return next(filter(None, (_chosen(choice, conditions, depth + 1) for choice in target)), None)
    return target if isinstance(target, str) else None


def _with_ending(package: Package, path: str) -> str | None:
    return package.first(*(posixpath.normpath(path + ending) for ending in _ENDINGS))
