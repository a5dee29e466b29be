"""The `dispute` tool, which is all that the builder can do about a proof of the tester's, besides making it hold."""

from typing import Annotated

from pydantic import Field

from agent.core.errors import ToolError
from agent.core.events import Proved
from agent.runtime.tool_context import ToolContext
from agent.store.run_store import RunStore
from agent.tools.tool import Tool

DISPUTE = "dispute"


def dispute_tool(store: RunStore) -> Tool:
    async def dispute(
        context: ToolContext, proof: int, reason: Annotated[str, Field(pattern=r"\S", max_length=1000)]
    ) -> str:
        """Say why a failing proof of the tester's is wrong. Unless the tester agrees, the run can't pass."""
        proofs = store.state.proofs
        failing = [it.id for it in proofs.values() if it.by_tester and it.state == "failed"]
        if proof not in failing:
            raise ToolError(f"The tester's proofs that fail are: {', '.join(map(str, failing)) or 'none'}.")
        # A new id, so that an undo of this request brings the proof back as it was.
        disputed = proofs[proof].model_copy(update={"id": len(proofs) + 1, "state": "disputed", "dispute": reason})
        store.emit(Proved(proof=disputed, replaces=[proof]))
        return f"It is now proof {disputed.id}. The tester will look at it when you give your answer."

    return Tool(dispute, writes=False)
