"""Shows a batch's progress and its scores."""

import time
from datetime import timedelta
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from agent.batch.attempt import Row
from agent.batch.summary import Summary
from agent.cli.view import COLOURS, View
from agent.wording import counted


class BatchView:
    def __init__(self, *, stderr: bool) -> None:
        view = View(stderr=stderr)
        self.line = view.line
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=view.console, transient=True, disable=not view.console.is_terminal)
        self._task = self._bar.add_task("")
        self._start_time, self._done_before = 0.0, 0

    def progress(self, row: Row | None, done: int, total: int) -> None:
        left = ""
        if row is None:
            self._start_time, self._done_before = time.monotonic(), done
            self.line(counted(total, "attempt") + f", of which {done} are finished already" * bool(done), "dim")
            self._bar.start()
        else:
            seconds = (time.monotonic() - self._start_time) / (done - self._done_before) * (total - done)
            left = f"about {timedelta(seconds=round(seconds))} left"
            why = "" if row.status == "passed" else f": {' '.join(row.reason.split())[:160]}"
            self.line(f"[{done}/{total}, {left}] {row.status} {row.run}{why}", COLOURS.get(row.status, "yellow"))
        self._bar.update(self._task, completed=done, total=total, description=left)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def summary(self, summary: Summary, folder: Path) -> None:
        counts = [f"{count} {status}" for status, count in summary.counts.items() if count]
        self.line("\n" + ", ".join(counts + [f"{summary.pending} not begun"] * bool(summary.pending)), "bold")
        for score in summary.scores:
            rates = [f"pass@{rate.k} {rate.value:.1%}" for rate in score.pass_at]
            if score.interval:
                rates[0] += " (95%: {:.1%} to {:.1%})".format(*score.interval)
            scored = f"{score.passed} passed of {score.scored} scored, {score.counts.get('error', 0)} errors not scored"
            self.line(
                f"{score.model}: {'; '.join([*rates, scored, 'scripted' if score.scripted else str(score.usage)])}"
            )
        if summary.stopped:
            self.line(f"Stopped early. {summary.stopped.reason}", "yellow")
        if summary.stopped or summary.counts["error"]:
            self.line("Run the same command again to continue.")
        self.line(f"report: {folder}/report.html")
