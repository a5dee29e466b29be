"""What the checks and the grader find, and how the app was served."""

from agent.core.messages import Value


class Check(Value):
    """One of Hutch's own checks. `evidence` is its output or finding; `screenshot` is a path within the run."""

    name: str
    ok: bool
    evidence: str
    project: str = "."
    command: str | None = None
    screenshot: str | None = None
    skipped: bool = False
    """It could not be run, for the reason in `evidence`. That is no failure, but the run can't pass."""
    notes: list[str] = []
    """What the user should know, although it fails nothing."""
    not_tried: list[str] = []
    """Those of the notes that name something that Hutch left out."""
    findings: list[str] = []
    """The tests that failed, or the lines that name errors."""
    failed_before: bool = False
    """It fails as it did on the starting project, which fails no run."""

    @property
    def held(self) -> bool:
        """It ran, and fails no run."""
        return self.ok and not self.skipped

    @property
    def is_broken(self) -> bool:
        return not self.ok or self.failed_before


class Server(Value):
    """A command that the model served with. It was started in `cwd`, and the server worked in `folder`."""

    command: str
    cwd: str
    folder: str


class Runtime(Value):
    """The Node or Python that runs the project in `folder`."""

    name: str
    version: str
    folder: str


class Case(Value):
    """One of a graded task's hidden tests."""

    name: str
    ok: bool
    evidence: str = ""


class Grade(Value):
    """`test.sh` shares the app's container, so only a grade from Playwright specs is `tamper_proof`."""

    passed: bool
    tamper_proof: bool
    reason: str
    cases: list[Case] = []
