"""What a client reports about the money and time that no reply accounts for."""

from agent.core.messages import Usage


class Meter:
    """This one records nothing. A run passes a subclass that holds the client to the run's limits."""

    def check_cost(self) -> None:
        """Called before each attempt. Raises LimitReached if no more may be spent."""

    def discard(self, usage: Usage, estimated: bool) -> None:
        """An attempt was billed, and gave no reply that is kept. `estimated`: the server sent no token counts."""

    def stop_clock(self, seconds_ago: float = 0) -> None:
        """The time from `seconds_ago` until `start_clock` is the provider's, and not the task's."""

    def start_clock(self) -> None:
        """Does nothing if the clock is running."""
