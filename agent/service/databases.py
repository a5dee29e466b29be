"""The calls that read a run's services. None takes a query: a table is named, and found in the services' own list."""

from agent.core.wording import _
from agent.service.errors import NotFound
from agent.service.routes import Route
from agent.service.runs import IDLE_SECONDS, Runs
from agent.service.schema import DataTable, DataTables, Inbox, TablePage, TableQuery
from agent.session.wrap_up import inbox_url
from agent.store.rows import place_of
from sandbox import Sandbox, Table


class Databases:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def routes(self) -> list[Route]:
        run = "/api/runs/{id}"
        return [
            Route("GET", f"{run}/tables", self.tables),
            Route("GET", f"{run}/rows", self.rows),
            Route("POST", f"{run}/inbox", self.inbox),
        ]

    async def tables(self, id: str) -> DataTables:
        """The tables of the app's databases. A stored run's are started for it."""

        async def read(box: Sandbox) -> DataTables:
            tables = sorted(await box.services.inventory(), key=place_of)
            has_inbox = any(status.inbox for status in box.services.status())
            return DataTables(tables=list(map(_described, tables)), has_inbox=has_inbox)

        return await self._runs.with_services(id, read)

    async def rows(self, id: str, query: TableQuery) -> TablePage:
        """One page of one of the `tables`, as text."""

        async def read(box: Sandbox) -> TablePage:
            wanted = query.service, query.database, query.namespace, query.name
            if not (table := next((it for it in await box.services.inventory() if place_of(it) == wanted), None)):
                raise NotFound(_("There is no table {name!r}.", name=query.name[:200]))
            return TablePage(table=_described(table), rows=await box.services.rows(table, query.limit, query.offset))

        return await self._runs.with_services(id, read)

    async def inbox(self, id: str) -> Inbox:
        """Maps the inbox with the app's mail to a port of this machine."""
        if not (url := await self._runs.with_services(id, inbox_url, keep=IDLE_SECONDS)):
            raise NotFound(_("The run has no inbox."))
        return Inbox(url=url)


def _described(table: Table) -> DataTable:
    return DataTable(
        service=table.service,
        database=table.database,
        namespace=table.schema,
        name=table.name,
        columns=list(table.columns),
        rows=table.rows,
    )
