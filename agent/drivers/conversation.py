"""All that a driver needs to hold conversations in the sandbox: tools, notices and a judge."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass

from agent.context import notices
from agent.context.project import Background
from agent.context.requirements import split_request
from agent.control.asking import ASK_USER
from agent.control.judge import Judge
from agent.control.planning import Planner
from agent.control.proving import Prover
from agent.core.events import CallFinished, Noticed, Opened, Prompted, RequirementsListed
from agent.core.messages import Attachment, Call, ToolResult
from agent.core.proofs import Requirement
from agent.core.request import UNSTATED
from agent.core.wording import _
from agent.drivers.base import Workplace
from agent.knowledge.history import RunHistory
from agent.knowledge.sources import open_docs
from agent.runtime.tool_context import ToolContext
from agent.store.repository import make_repository
from agent.store.run_store import RunStore
from agent.tools.builtin import TOOLS
from agent.tools.knowledge import docs_tool, history_tool, remember
from agent.tools.tool import Tool
from agent.tools.toolbox import Toolbox


class _PlannedToolbox(Toolbox):
    """With --plan, no call that can write runs until the user has accepted the plan."""

    def __init__(self, tools: Sequence[Tool], context: ToolContext, planner: Planner) -> None:
        super().__init__(tools, context)
        self._planner = planner

    async def run(self, call: Call) -> ToolResult:
        if self.writes(call) and call.name != ASK_USER and (refusal := await self._planner.refusal()):
            return ToolResult(call_id=call.id, text=refusal, ok=False)
        return await super().run(call)


@dataclass
class Conversations:
    store: RunStore
    context: ToolContext
    notices: notices.Notices
    judge: Judge
    tools: Sequence[Tool]
    """Hutch's own."""
    planner: Planner
    background: Background

    def toolbox(self, tools: Sequence[Tool]) -> Toolbox:
        return _PlannedToolbox(tools, self.context, self.planner)

    async def open(self, name: str, system: Sequence[str], brief: str | None = None) -> None:
        """Begin the conversation or bring it up to date, so that the model can be asked."""
        state, emit = self.store.state, self.store.emit
        if name not in state.conversations:
            emit(Opened(conversation=name, system="\n\n".join([*system, *await self.background.describe()])))
        history = state.conversations[name]
        self.close_calls(name)
        # Otherwise send nothing: a new message would restart a finished conversation.
        if state.waiting or brief or not history.answer:
            await self._prompt(name, brief)
        self._list_requirements()

    def close_calls(self, name: str) -> None:
        """Answer the calls that an interruption left, as providers refuse a call with no result."""
        state = self.store.state
        history = state.conversations[name]
        for id, call in list(history.unanswered.items()):
            text = notices.CALL_INTERRUPTED if id in history.in_flight else notices.CALL_NOT_RUN
            if call.name == ASK_USER:
                answer = state.request.user_answer
                text = notices.answered(answer) if answer else notices.NOT_ANSWERED
            outcome = ToolResult(call_id=id, text=text, ok=False, interrupted=True)
            self.store.emit(CallFinished(conversation=name, outcome=outcome))

    async def _prompt(self, name: str, brief: str | None) -> None:
        state, jobs = self.store.state, self.context.jobs
        history = state.conversations[name]
        # A message that came as a role's turn began is not for that role.
        requests = [] if brief else list(state.waiting)
        if brief and jobs.running():
            self.notices.queue(notices.running_jobs(jobs.describe()))
        if (hosts := state.started.spec.allow_hosts) and (history.new_sandbox or not history.messages):
            self.notices.queue(notices.allowed_hosts(hosts))
        is_new = requests or (brief and not history.messages)
        if is_new and (quoted := await self.background.passages("\n".join(it.text for it in requests or state.wanted))):
            self.notices.queue(notices.passages(quoted))
        self.notices.send(name)
        for request in requests:
            self.store.emit(Prompted(conversation=name, text=request.text, by="user", attachments=request.attachments))
        if brief:
            self.store.emit(Prompted(conversation=name, text=brief, by="team", attachments=self._not_given_to(name)))

    def _not_given_to(self, name: str) -> tuple[Attachment, ...]:
        """A request goes to one role, but each of them needs its attachments."""
        prompts = [event for event in self.store.state.events if isinstance(event, Prompted)]
        given = {it for prompt in prompts if prompt.conversation == name for it in prompt.attachments}
        return tuple(dict.fromkeys(it for prompt in prompts for it in prompt.attachments if it not in given))

    def _list_requirements(self) -> None:
        requests = self.store.state.requests
        for request in (request for request in requests if request.requirements is None):
            # Formats 1 and 2 listed none for a request that was answered with no change.
            was_answered = request.verdict and request.reply and not request.changed_files
            texts = [] if was_answered or request.text == UNSTATED else split_request(request.text)
            first = sum(len(earlier.requirements or ()) for earlier in requests) + 1
            parts = [Requirement(number=n, text=text, request=request.number) for n, text in enumerate(texts, first)]
            self.store.emit(RequirementsListed(requirements=parts))


@asynccontextmanager
async def open_conversations(place: Workplace) -> AsyncIterator[Conversations]:
    """A new run's sandbox may still be starting when this yields."""
    store, state, sandbox, settings = place.store, place.store.state, place.context.sandbox, place.resources.settings
    spec = state.started.spec
    async with AsyncExitStack() as stack:
        tools, docs = [*TOOLS, *([remember] if spec.memory else ())], None
        history = await stack.enter_async_context(aclosing(RunHistory(state.events, spec.history)))
        tools.append(history_tool(history, spec.history))  # From the start: a new tool would cost the cache.
        if spec.docs:
            opening = open_docs(spec.docs, settings, lambda text: store.emit(Noticed(text=text)), spec.include)
            tools.append(docs_tool(docs := await stack.enter_async_context(opening)))
        if spec.web:
            from agent.tools.web import web_tools

            tools += web_tools(settings, state, store.emit)
        if store.checkpoint_if_empty():
            await stack.enter_async_context(sandbox.starting())
        else:
            await place.catch_up()
        if state.origin and state.origin.repository and not state.calls:
            latest, first = store.checkpoints.latest, store.checkpoints.tree(1)
            if error := await sandbox.retry_on_restart(lambda: make_repository(sandbox.box, latest, first)):
                store.emit(
                    Noticed(text=_("The copy of the project could not be made a repository: {error}", error=error))
                )
        judge = await stack.enter_async_context(aclosing(Judge(store, place.context, place.checker, place.guard)))
        planner = Planner(store, place.questions)
        tools += [
            planner.tool,
            Prover(store, judge, place.questions).tool,
            *([place.questions.tool] if place.questions else ()),
        ]
        yield Conversations(
            store, place.context, place.notices, judge, tools, planner, Background(store, settings, docs)
        )
