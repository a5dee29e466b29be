"""Writes a run's reports, with the commands that run its project."""

from functools import partial

from agent import report
from agent.checks.app.serving import how_to_run

write_reports = partial(report.write_reports, how_to_run=how_to_run)
replace_old_reports = partial(report.replace_old_reports, how_to_run=how_to_run)
