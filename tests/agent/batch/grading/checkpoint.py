from pathlib import PurePosixPath

from agent.store.tree import Tree, TreeEntry


def checkpoint_of(files):
    """A tree of these files that lists their folders too, as a real checkpoint does."""
    tree = Tree.of(files)
    folders = {str(above) for path in files for above in PurePosixPath(path).parents[:-1]}
    entries = dict.fromkeys(folders, TreeEntry("folder", 0o755)) | tree.entries
    return Tree(entries, lambda entry: iter(()) if entry.kind == "folder" else tree.chunks(entry))
