"""Placeholders for the secrets in a project's files. The run sees only these, and stores no secret."""

import hmac
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from agent.store.tree import Tree, TreeEntry
from agent.transfer.secrets import MASK, SEARCHED, find_secrets

_PLACEHOLDER = re.compile(MASK.encode() + rb"[0-9a-f]{12}")


def _placeholder(secret: bytes, salt: str) -> bytes:
    """The salt keeps one who sees the placeholder from testing guesses at a password."""
    return (MASK + hmac.new(salt.encode(), secret, "sha256").hexdigest()[:12]).encode()


def mask(data: bytes, secrets: Iterable[bytes], salt: str) -> bytes:
    held = sorted((secret for secret in secrets if secret in data), key=len, reverse=True)
    return re.sub(b"|".join(map(re.escape, held)), lambda it: _placeholder(it[0], salt), data) if held else data


def placeholders(data: bytes) -> set[bytes]:
    return set(_PLACEHOLDER.findall(data))


def secrets_by_placeholder(files: Iterable[tuple[str, bytes]], salt: str) -> dict[bytes, bytes]:
    """Finds the secrets again, in the user's own files."""
    return {_placeholder(secret, salt): secret for path, data in files for secret in find_secrets(path, data)}


def unmasked(tree: Tree, secrets: Mapping[bytes, bytes]) -> Tree:
    """A tree that reads with the secrets in their places. Its entries keep the sizes of the masked files."""

    def chunks(entry: TreeEntry) -> Iterator[bytes]:
        if entry.kind != "file" or entry.size > SEARCHED:
            return tree.chunks(entry)
        return iter([_PLACEHOLDER.sub(lambda it: secrets.get(it[0], it[0]), b"".join(tree.chunks(entry)))])

    return replace(tree, chunks=chunks) if secrets else tree
