"""The folder that a server gets, on which `docker compose up` is the only step.

The project lies in app/, so that its own Dockerfile and Compose files are kept and never picked up. The folder holds
no data, no generated secret and no file that the user must edit, so a later version can be copied over it.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from agent.core.recipe import Recipe
from agent.core.wording import _, listed
from agent.store.tree import Tree, TreeEntry
from agent.transfer.deploy.compose import compose_file, inbox_of, settings_example
from agent.transfer.deploy.dockerfile import DOCKERIGNORE, dockerfile
from agent.transfer.deploy.folder import Folder
from agent.transfer.deploy.plan import Plan, make_plan
from agent.transfer.deploy.services import service_files
from agent.transfer.deploy.settings import Settings, is_env_file, read_settings
from agent.transfer.dumps import DumpFile
from agent.transfer.secrets import is_secret_file
from sandbox import ServiceStatus

APP = "app"
SETTINGS = ".env"
SETTINGS_EXAMPLE = ".env.example"

START = "docker compose up -d --wait"
"""It also updates."""
LOGS = "docker compose logs -f app"
STOP = "docker compose down"
BACKUP = "sh deploy/data.sh backup"
RESTORE = "sh deploy/data.sh restore FILE"
SHOW_SECRETS = "docker compose exec app node /opt/deploy/main.mjs secrets"

_PROGRAMS = ("main.mjs", "commands.mjs", "network.mjs", "volume.mjs", "setup.mjs", "tool.sh", "data.sh")
_GITIGNORE = "/.env\n/backups/\n/deploy/private/\n/deploy/services/*/dumps/\n/deploy/services/*/variables\n"


@dataclass(frozen=True)
class Deployment:
    tree: Tree
    port: int
    to_fill: list[str]
    """The variables without which it does not start."""
    optional: list[str]
    """Keys of outside services that were empty in the checks too."""
    generated: list[str]
    """The variables that get a random value on the server."""
    notes: list[str]


def deployment(
    project: Tree,
    recipe: Recipe,
    *,
    name: str,
    services: Sequence[ServiceStatus] = (),
    given: Mapping[str, str] = {},
    secrets: bool = False,
    data: Collection[str] = (),
    dumps: Sequence[DumpFile] = (),
) -> Deployment:
    """`recipe` and `services` are as a start showed them to be. `name` names the volumes, so it must never change.

    `given` are the run's variables. `secrets` ships the values of outside services' keys. `data` are the files of
    `project` that, like the `dumps`, are loaded at the first start. Raises UsageError.
    """
    settings = read_settings(project, recipe, services, given, ships_secrets=secrets)
    folder, hidden = Folder(), []
    for path, entry in project.entries.items():
        if is_env_file(path):  # The server writes it, from `settings`.
            continue
        if entry.kind == "file" and path in data:
            folder.copy(f"deploy/private/data/{path}", project, entry, mode=0o600)
        elif entry.kind == "file" and is_secret_file(path, project.read(path) or b""):
            folder.copy(f"deploy/private/files/{path}", project, entry, mode=0o600)
            hidden.append(path)
        else:
            folder.copy(f"{APP}/{path}", project, entry)
    folder.entries.setdefault(APP, TreeEntry("folder", 0o755))
    for variable, value in settings.shipped.items():
        folder.write(f"deploy/private/values/{variable}", value, mode=0o600)
    is_private = any(path.startswith("deploy/private/") for path in folder.entries)
    has_data = bool(dumps) or any(path.startswith("deploy/private/data/") for path in folder.entries)
    plan = make_plan(recipe, services, settings, has_data=has_data, has_private_files=is_private)
    for service in services:
        service_files(folder, service, project, dumps)
    for program in _PROGRAMS:
        folder.write(f"deploy/{program}", files(__package__).joinpath("server", program).read_bytes())
    for helper, source in recipe.helper_files().items():
        folder.write(f"deploy/helpers/{helper}", source)
    folder.write("deploy/plan.json", json.dumps(plan.model_dump(mode="json"), indent=1) + "\n")
    folder.write("Dockerfile", dockerfile(recipe, plan, settings))
    folder.write("compose.yaml", compose_file(name, recipe, plan, services, settings, folder))
    folder.write(SETTINGS_EXAMPLE, settings_example(plan, services, settings))
    folder.write(".dockerignore", DOCKERIGNORE)
    folder.write(".gitignore", _GITIGNORE)
    notes = list(_notes(plan, services, settings, hidden, has_data=has_data))
    return Deployment(folder.tree(), plan.port, settings.required, settings.optional, settings.generated, notes)


def _notes(
    plan: Plan, services: Sequence[ServiceStatus], settings: Settings, hidden: Sequence[str], *, has_data: bool
) -> Iterator[str]:
    if plan.build and not plan.builds_in_image:
        yield _(
            "The app is built when a new version first starts, as a build may need the data and the secrets. "
            "It does not answer meanwhile."
        )
    if settings.local_addresses:
        yield _(
            "These variables lead to localhost: {names}. Where a browser or a link uses one, set it to the server's "
            "public address in .env.",
            names=listed(settings.local_addresses),
        )
    if inbox := inbox_of(services):
        yield _(
            "No mail is delivered until you set the app's mail variables in .env. Until then it lands in a test inbox, "
            "at http://127.0.0.1:{port} on the server itself.",
            port=inbox.inbox,
        )
    if settings.kept_passwords:
        yield _(
            "No variable gives the app a password for {names}, so the project's own login stays. No port of a "
            "database is published.",
            names=listed(settings.kept_passwords),
        )
    if has_data and settings.generated:
        yield _(
            "If your data was encrypted or signed with one of these, put its old value in .env: {names}.",
            names=listed(settings.generated),
        )
    if hidden:
        yield _(
            "These may hold secrets, so they lie in deploy/private/files, and reach the app only after its install: "
            "{names}.",
            names=listed(hidden[:20]),
        )
    yield from (service.note for service in services if service.note)
