"""The flags and arguments that several commands share."""

from collections.abc import Callable, Collection
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from agent.cli.language import follow_run
from agent.core.errors import UsageError
from agent.core.wording import N_, _

Run = Annotated[Path, Argument(metavar="RUN", help=N_("A run's folder, or its id under runs/."), callback=follow_run)]
Json = Annotated[bool, Option("--json", help=N_("Print result.json alone on stdout."))]
Team = Annotated[bool | None, Option("--team", help=N_("Work as five roles, with 80 steps by default."))]
Plan = Annotated[
    bool | None, Option("--plan/--no-plan", help=N_("Show the criteria, and write no file until you accept them."))
]
Include = Annotated[
    list[str] | None, Option(metavar="PATH", help=N_("Take this file or folder even if it is ignored or secret."))
]
History = Annotated[
    list[str] | None, Option(metavar="RUN", help=N_("An earlier run that the model may search. Repeat it for more."))
]
Project = Annotated[str | None, Option(metavar="DIR|NAME", help=N_("The project that notes belong to."))]

# The flags of `run`, `resume` and `batch`, by the Spec field that each one sets.
_SPEC_FLAGS: dict[str, tuple[Any, Any]] = {
    "max_steps": (int, Option(metavar="N", help=N_("Stop after N replies of the model. [default: 30]"))),
    "max_cost": (float, Option(metavar="USD", help=N_("Stop once this much is spent."))),
    "max_time": (float, Option(metavar="SECONDS", help=N_("Stop after this long."))),
    "offline": (bool, Option("--offline/--online", help=N_("Take packages from the cache alone."))),
    "web": (bool, Option("--web/--no-web", help=N_("Let the model search the web and read pages."))),
    "allow_hosts": (list[str], Option("--allow-host", metavar="HOST", help=N_("Allow a host, *.domain or *."))),
    "env": (list[str], Option(metavar="NAME=VALUE", help=N_("A variable for the app. A model can see it."))),
    "risky": (Literal["ask", "allow", "deny"], Option(help=N_("What to do about risky commands."))),
    "checks": (list[str], Option("--check", metavar="CMD", help=N_("A command that must succeed."))),
    "may_remove": (
        list[str],
        Option(metavar="tests|lint|types|build", help=N_("Allow the work to remove this check. Repeat it for more.")),
    ),
    "tester": (bool, Option("--tester/--no-tester", help=N_("Have a model that did not build the app try it."))),
    "docs": (str, Option(metavar="DIR", help=N_("Private documents that the model can search."))),
}


def with_spec_flags(command: Callable[..., None], only: Collection[str] = tuple(_SPEC_FLAGS)) -> Callable[..., None]:
    """Give a command the flags above. It gets them as one dict, `flags`, in which None means "not given"."""

    @wraps(command)
    def call(**values: Any) -> None:
        flags = {name: values.pop(name) for name in only}
        command(**values, flags=flags | {"env": _parse_env(flags["env"])})

    parameters = list(signature(command).parameters.values())
    at = [parameter.name for parameter in parameters].index("flags")
    parameters[at : at + 1] = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])
        for name, (kind, option) in _SPEC_FLAGS.items()
        if name in only
    ]
    call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return call


def _parse_env(pairs: list[str] | None) -> dict[str, str] | None:
    for pair in pairs or ():
        if "=" not in pair:
            raise UsageError(_("--env needs NAME=VALUE, and {pair!r} has no value.", pair=pair))
    return dict(pair.split("=", 1) for pair in pairs) if pairs else None
