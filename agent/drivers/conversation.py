"""Opens a conversation, or continues one, and hands it to the loop."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.context import notices
from agent.context.background import Background
from agent.control.asking import ASK_USER
from agent.control.requirements import number_requests
from agent.core.events import CallFinished, Opened, Prompted
from agent.core.messages import Attachment, ToolResult
from agent.drivers.model_pool import ModelPool
from agent.loop import Loop, Supervisor
from agent.runtime.tool_context import ToolContext
from agent.store.run_store import RunStore
from agent.tools.tool import Tool
from agent.tools.toolbox import Toolbox


@dataclass
class Conversations:
    store: RunStore
    context: ToolContext
    models: ModelPool
    background: Background
    notices: notices.Notices

    async def run_conversation(
        self,
        name: str,
        system: Sequence[str],
        tools: Sequence[Tool],
        supervisor: Supervisor,
        model_name: str | None = None,
        brief: str | None = None,
    ) -> None:
        """Give the model the user's new requests, or else `brief`, and run the loop to its end."""
        await self.open(name, system, brief)
        history, emit = self.store.state.conversations[name], self.store.emit
        model, window = await self.models.get(name, model_name)
        await Loop(name, model, Toolbox(tools, self.context), history, window, supervisor, self.notices, emit).run()

    async def open(self, name: str, system: Sequence[str], brief: str | None = None) -> None:
        """Begin the conversation or bring it up to date, so that the model can be asked."""
        state, emit = self.store.state, self.store.emit
        if name not in state.conversations:
            emit(Opened(conversation=name, system="\n\n".join([*system, *await self.background.describe()])))
        history = state.conversations[name]
        # An interruption left these, and providers refuse a call with no result.
        for id, call in list(history.unanswered.items()):
            text = notices.CALL_INTERRUPTED if id in history.in_flight else notices.CALL_NOT_RUN
            if call.name == ASK_USER:
                text = notices.answered(state.answered) if state.answered else notices.NOT_ANSWERED
            emit(CallFinished(conversation=name, outcome=ToolResult(call_id=id, text=text, ok=False, interrupted=True)))
        # Otherwise send nothing: a new message would restart a finished conversation.
        if state.requests or brief or not history.answer:
            await self._prompt(name, brief)

    async def _prompt(self, name: str, brief: str | None) -> None:
        state, jobs = self.store.state, self.context.jobs
        history = state.conversations[name]
        # A message that came as a role's turn began is not for that role.
        requests = [] if brief else list(state.requests)
        if brief and jobs.running():
            self.notices.queue(notices.running_jobs(jobs.describe()))
        if (hosts := state.started.spec.allow_hosts) and (history.new_sandbox or not history.messages):
            self.notices.queue(notices.allowed_hosts(hosts))
        is_new = requests or (brief and not history.messages)
        if is_new and (quoted := await self.background.passages("\n".join(requests or state.asked))):
            self.notices.queue(notices.passages(quoted))
        self.notices.send(name)
        for request in requests:
            self.store.emit(Prompted(conversation=name, text=request, by="user", attachments=state.attached[0]))
        number_requests(self.store)
        if brief:
            self.store.emit(Prompted(conversation=name, text=brief, by="team", attachments=self._not_given_to(name)))

    def _not_given_to(self, name: str) -> tuple[Attachment, ...]:
        """A request goes to one role, but each of them needs its attachments."""
        prompts = [event for event in self.store.state.events if isinstance(event, Prompted)]
        given = {it for prompt in prompts if prompt.conversation == name for it in prompt.attachments}
        return tuple(dict.fromkeys(it for prompt in prompts for it in prompt.attachments if it not in given))
