"""Works out the files that an undo leaves. Nothing here touches a workspace."""

from dataclasses import dataclass, replace

from agent.core.errors import UsageError
from agent.store.code import CodeHistory, Write
from agent.store.stores import main_file
from agent.store.tree import Drafts, Tree, TreeEntry, folders_above


@dataclass(frozen=True)
class UndoPlan:
    target: Tree
    conflicts: tuple[str, ...] = ()
    """Files in which later edits overlap the request's. Those lines stay as they are."""
    data: tuple[str, ...] = ()
    """Files that stay because they hold the app's data."""


def last_request(code: CodeHistory) -> int:
    """The last request that changed any file and has not been taken back."""
    for number in range(len(code.state.requests), 0, -1):
        if number not in code.state.undone_requests and any(write.by == "model" for write in _net(code, number)):
            return number
    raise UsageError("There is no earlier request to undo. `hutch show` lists the steps, and --to N goes to any.")


def without_request(code: CodeHistory, request: int, now: Tree) -> UndoPlan:
    entries = dict(now.entries)
    conflicts, data = set(), set(code.data)
    for write in reversed(_net(code, request)):
        path, current = write.path, _file(entries.get(write.path))
        if write.by == "model or app" or code.is_data(path):
            # Bringing data back is safe only where nothing has been stored since. A journal needs its own database.
            is_free = main_file(path) not in now.entries if path in code.databases else current == write.new
            if not (write.by == "model" and write.old and is_free):
                data.add(path)
                continue
        if write.by == "preview" and current != write.new:  # It has been built again since.
            continue
        entry, conflict = code.drafts.merge(write.new, current, write.old)
        if conflict:
            conflicts.add(path)
        if entry:
            entries[path] = entry
        elif current:
            del entries[path]
    conflicts |= _settle_folders(entries, now)
    kept = [path for path in sorted(data) if path in now.entries and entries.get(path) == now.entries[path]]
    target = replace(now, entries=entries, chunks=code.drafts.chunks).with_folders()
    return UndoPlan(target, tuple(sorted(conflicts)), tuple(kept))


def continued(plan: UndoPlan, before: Tree, now: Tree) -> UndoPlan:
    """The plan for files that have changed since it was made, as after an undo that was killed half way."""
    target, drafts = plan.target, Drafts(plan.target)
    entries, conflicts = dict(now.entries), set(plan.conflicts)
    for path in {*before.entries, *target.entries}:
        old, current, wanted = (tree.entries.get(path) for tree in (before, now, target))
        if old == wanted:
            continue
        if current not in (None, old, wanted) and not _is_start_of(drafts, current, wanted):
            wanted, conflict = drafts.merge(old, current, wanted)
            conflicts |= {path} if conflict else set()
        if wanted:
            entries[path] = wanted
        else:
            entries.pop(path, None)
    target = replace(now, entries=entries, chunks=drafts.chunks).with_folders()
    return replace(plan, target=target, conflicts=tuple(sorted(conflicts)))


def _is_start_of(drafts: Drafts, part: TreeEntry | None, whole: TreeEntry | None) -> bool:
    if not (part and whole and part.kind == whole.kind == "file" and part.size < whole.size):
        return False
    return all(b.startswith(a) for a, b in zip(drafts.chunks(part), drafts.chunks(whole), strict=False))


def _net(code: CodeHistory, request: int) -> list[Write]:
    """The request's changes to files. Those to one file are joined, unless someone else wrote in between."""
    by_path: dict[str, list[Write]] = {}
    for write in code.writes_of(request):
        if write.by not in ("hand", "app") and ".git" not in write.path.split("/"):
            writes = by_path.setdefault(write.path, [])
            old, new = _file(write.old), _file(write.new)
            if writes and (writes[-1].new, writes[-1].by) == (old, write.by):
                old = writes.pop().old
            if old != new:
                writes.append(Write(write.path, old, new, write.by))
    return [write for writes in by_path.values() for write in writes]


def _file(entry: TreeEntry | None) -> TreeEntry | None:
    return entry if entry and entry.kind != "folder" else None


def _settle_folders(entries: dict[str, TreeEntry], now: Tree) -> set[str]:
    """Remove the folders that the undo has emptied. Returns the files that can't come back, as their place is taken."""
    emptied = {folder for path in now.entries.keys() - entries.keys() for folder in folders_above(path)}
    needed: set[str] = set()
    for path in sorted(entries, reverse=True):
        if path in emptied and path not in needed and entries[path].kind == "folder":
            del entries[path]
        else:
            needed.update(folders_above(path))
    taken = {path for path in needed if _file(entries.get(path))}
    blocked = {path for path in taken if not _file(now.entries.get(path))}
    blocked |= {path for path in entries if not (taken - blocked).isdisjoint(folders_above(path))}
    for path in blocked:
        del entries[path]
    return blocked
