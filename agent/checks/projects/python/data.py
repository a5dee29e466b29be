"""The commands that make and fill a Python project's database: Django's, Flask-Migrate's, Alembic's or its own."""

import posixpath
import shlex

from agent.checks.projects.project import NOT_THE_PROJECT, DataStep, depth
from agent.checks.projects.python.launches import App, flask_command, import_path
from agent.checks.projects.python.project import Manifest, in_folder

_SEEDS = ("seed.py", "seed_db.py", "seed_data.py", "initial_data.py")


def data_command(project: Manifest, app: App | None, step: DataStep) -> str | None:
    command = None if project.is_tooling else _migration(project, app) if step == "migrate" else _seed(project)
    return command and project.activated(command)


def _migration(project: Manifest, app: App | None) -> str | None:
    if project.manage:
        return _manage(project.manage, "migrate --noinput")
    if app and app.framework == "flask" and project.has("migrations/env.py") and project.mentions("flask-migrate"):
        folder, flask = flask_command(project, app)
        migrations = shlex.quote(posixpath.relpath("migrations", folder or "."))
        return in_folder(folder, f"{flask} db upgrade --directory {migrations}")
    settings = min((name for name in project.files if f"/{name}".endswith("/alembic.ini")), key=depth, default=None)
    if settings and not NOT_THE_PROJECT.search(settings) and project.mentions("alembic") and app:
        return in_folder(posixpath.dirname(settings), "python -m alembic upgrade head")
    return None


def _seed(project: Manifest) -> str | None:
    names = (name for name in project.files if posixpath.basename(name) in _SEEDS and not NOT_THE_PROJECT.search(name))
    if not (name := min(names, key=depth, default=None)):
        return None
    if project.manage:
        is_command = "/management/commands/" in name
        return _manage(project.manage, posixpath.basename(name).removesuffix(".py")) if is_command else None
    if "__main__" not in project.text(name):  # The app imports it.
        return None
    folder, module = import_path(project, name)
    return in_folder(
        folder, f"PYTHONPATH={shlex.quote(posixpath.relpath('.', folder or '.'))} python -m {shlex.quote(module)}"
    )


def _manage(path: str, command: str) -> str:
    return f"python {shlex.quote(f'./{path}')} {command}"
