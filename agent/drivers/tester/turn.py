"""When the tester has a turn, and how that begins and ends."""

from agent.checks.verdict import Submission
from agent.context import notices
from agent.context.compaction import Window
from agent.context.prompts import prompt
from agent.control.repetition import Repetition
from agent.core.errors import ContextOverflow, LimitReached, ModelFailed, ToolError
from agent.core.events import TESTER, Checked, Opened, Prompted, Tested
from agent.core.history import History
from agent.core.proofs import ProofResult
from agent.core.state import State
from agent.core.wording import _
from agent.drivers.base import Workplace
from agent.drivers.conversation import Conversations
from agent.drivers.model_pool import ModelPool
from agent.drivers.roles import Role, load_roles
from agent.drivers.tester import brief
from agent.drivers.tester.tools import TesterTools
from agent.loop import Loop
from agent.tools.browse import STEPS
from agent.tools.toolbox import Toolbox
from sandbox import clip


class _TurnSupervisor:
    """The tester has steps of its own, changes no file, and ends its turn with any answer."""

    turn_over = False

    def __init__(self, state: State, most_steps: int, queue: notices.Notices) -> None:
        self._state, self._most_steps, self._notices, self._repetition = state, most_steps, queue, Repetition()

    @property
    def request_waits(self) -> bool:
        return bool(self._state.waiting)

    @property
    def _steps_left(self) -> int:
        return self._most_steps - (self._state.request.tester_steps or 0)

    def next_step(self) -> int:
        if self._steps_left <= 0:
            raise LimitReached(_("The limit of {steps} steps was reached.", steps=self._most_steps))
        return self._state.step + 1

    async def before_writes(self) -> None:
        """Its calls run in a clean room."""

    async def after_step(self, history: History) -> None:
        if warning := self._repetition.add_step(history, 0, set()):
            self._notices.queue(warning)
        if self._steps_left == 2:
            self._notices.queue(brief.LAST_STEPS)

    async def accepts_answer(self) -> bool:
        return True


class Tester:
    """It tries each request once, in a new conversation. Later turns on that request are for disputes and fixes."""

    def __init__(self, place: Workplace, conversations: Conversations, models: ModelPool) -> None:
        self._place, self._conversations, self._models = place, conversations, models
        self._state, self._emit = place.store.state, place.store.emit
        self._work: Submission | None = None

    @property
    def is_wanted(self) -> bool:
        spec = self._state.started.spec
        return spec.test_only or (self._place.resources.settings.tester if spec.tester is None else spec.tester)

    async def test(self, work: Submission) -> list[str]:
        """Have the turn that is due on work whose checks passed. Returns what the builder hears besides failures."""
        if not self._is_due(work):
            return []
        self._work, request = work, self._state.request
        heard = len(self._state.proofs) if request.tests else 0
        try:
            await self._take_turn(work)
        except (LimitReached, ModelFailed, ContextOverflow, ToolError) as error:
            self._end(str(error))
        else:
            if self._state.waiting:  # The next turn covers both requests.
                return []
            self._end()
        proofs = [self._state.proofs[id] for id in request.tester_proofs]
        suggested = [it for it in proofs if it.state == "suggested" and it.id > heard]
        upheld = [it for it in proofs if it.state == "disputed" and it.id in request.tests[-1].disputes]
        return [
            *([notices.suggestions(suggested)] if suggested else []),
            *([notices.upheld(upheld, request.tests[-1].summary)] if upheld else []),
        ]

    def cut_short(self, why: str) -> Checked:
        """End the turn that is under way, and return the round of checks with its proofs."""
        self._end(why)
        return self._conversations.judge.add_proofs(self._work) if self._work else self._state.rounds[-1]

    def _is_due(self, work: Submission) -> bool:
        state = self._state
        if not self.is_wanted or work.unchanged or not (state.is_testing or self._models.can_begin(TESTER)):
            return False
        is_untested = bool(state.request.requirements) and not self._was_tested
        return state.is_testing or is_untested or bool(self._new_disputes() or self._new_fixes())

    @property
    def _was_tested(self) -> bool:
        """Where the tester alone can give the proofs, a resume has it go on with what it did not finish."""
        tests = self._state.request.tests
        return bool(tests) and not (self._state.started.spec.test_only and tests[-1].cut_short)

    def _new_disputes(self) -> list[ProofResult]:
        heard = {id for request in self._state.wanted for test in request.tests for id in test.disputes}
        return [it for it in self._state.proofs.values() if it.state == "disputed" and it.id not in heard]

    def _new_fixes(self) -> list[ProofResult]:
        """The builder has seen these proofs, and so could have made only their very steps hold."""
        seen = {id for request in self._state.wanted for test in request.tests for id in test.fixes}
        return [it for it in self._state.proofs.values() if it.stated and it.state == "held" and it.id not in seen]

    def _end(self, cut_short: str = "") -> None:
        self._conversations.close_calls(TESTER)
        answer = self._state.conversations[TESTER].answer
        summary = clip(answer.text, 2000) if answer and not cut_short else ""
        disputes, fixes = ([proof.id for proof in new] for new in (self._new_disputes(), self._new_fixes()))
        self._emit(Tested(summary=summary, cut_short=cut_short, disputes=disputes, fixes=fixes))

    async def _take_turn(self, work: Submission) -> None:
        state, settings = self._state, self._place.resources.settings
        role, tools = load_roles(settings.roles)[TESTER], TesterTools(self._place, work)
        if not state.is_testing:
            self._begin(role)
        self._conversations.close_calls(TESTER)
        queue = notices.Notices(state, self._emit, news=False)
        if len(state.conversations[TESTER].messages) == 1:
            queue.queue(f"# The app\n{await tools.first_sight()}")
        model, tokens = await self._models.get(TESTER, role.model or settings.tester_model)
        toolbox = Toolbox(tools.named(role.tools), self._place.context)
        supervisor, window = _TurnSupervisor(state, role.max_steps, queue), Window(tokens, toolbox.schemas)
        await Loop(TESTER, model, toolbox, state.conversations[TESTER], window, supervisor, queue, self._emit).run()

    def _begin(self, role: Role) -> None:
        state, parts = self._state, []
        attachments = () if state.request.tests else [it for request in state.wanted for it in request.attachments]
        if not state.request.tests:
            parts.append(brief.opening(state, role.max_steps))
            system = "\n\n".join([role.prompt.strip(), prompt("testing"), f"# Steps\n{STEPS}\n{brief.STEPS_OF_PROOFS}"])
            self._emit(Opened(conversation=TESTER, system=system))
        elif not self._was_tested:
            parts.append(f"Go on where you stopped. You have {role.max_steps} more replies.")
        if fixed := self._new_fixes():
            parts.append(brief.fixes(fixed))
        if disputed := self._new_disputes():
            parts.append(brief.disputes(disputed))
        text = "\n\n".join(parts)
        self._emit(
            Prompted(conversation=TESTER, text=text, by="hutch", attachments=tuple(attachments), briefs_tester=True)
        )
