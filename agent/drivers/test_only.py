"""`hutch check DIR -p TEXT`: the tester tries a project that Hutch did not build."""

from agent.context.prompts import prompt
from agent.control.conclusion import failure_reason
from agent.core.errors import ModelFailed
from agent.core.events import MAIN
from agent.drivers.solo import SOLO_PROMPTS, ModelDriver
from agent.report.labels import tester_sentences


class TestDriver(ModelDriver):
    uses_workspace = False

    async def take_requests(self) -> None:
        # The request goes to the usual conversation, for a model that is asked to fix the project later.
        await self._conversations.open(MAIN, [prompt(part) for part in SOLO_PROMPTS])
        judge = self._conversations.judge
        work = await judge.submit()
        # A failure of lint or of a test is no reason to leave the app untried.
        if not {"manifest", "install", "services", "server", "page"} & set((await judge.check(work)).failures):
            await self._tester.test(work)
        if (round := judge.add_proofs(work)).failures:
            raise ModelFailed(" ".join([failure_reason(round), *tester_sentences(self._state.tester)]))
