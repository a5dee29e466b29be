"""Goes once server.py passes `page_port`."""

from sandbox import Relay, splice


def PreviewRelay(service_port: int) -> Relay:
    return splice
