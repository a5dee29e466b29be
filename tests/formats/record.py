"""Stores samples of all that the `hutch` on PATH keeps: `python -m tests.formats.record NEW_FOLDER`.

The folder's path ends up inside the samples, so choose one that says nothing about your machine.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.endpoint import Raw, ScriptedEndpoint

PAGE = '<!doctype html>\n<meta charset="utf-8">\n<title>Hello</title>\n<h1>Hello, 世界</h1>\n'
ODD_FILES = r"""mkdir data; printf '\0\377\1' > data/bytes.bin; printf 'a\r\nb' > data/说明.txt
echo 'echo $GREETING' > greet.sh; chmod +x greet.sh; ln -s index.html home.html"""
FINDING = {"kind": "security", "path": "app.txt", "problem": "It holds a password.", "fix": "Remove it."}


def write(path, content):
    return [("write_file", {"path": path, "content": content})]


def sh(command):
    return [("execute_command", {"command": command})]


def hand_over(**content):
    return [("hand_over", content)]


def hutch(*arguments, replies=(), exit_code=0, **env):
    with ScriptedEndpoint(replies) as model:
        env = os.environ | model.env | {"HUTCH_DATA_DIR": "memory"} | env
        done = subprocess.run(["hutch", *arguments], env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    assert done.returncode == exit_code, done.stdout.decode()
    return done.stdout


def record_memory():
    hutch("memory", "add", "Use plain CSS.")
    hutch("memory", "add", "This note is forgotten.")
    hutch("memory", "add", "价格以分为单位。", "--project", "shop")
    hutch("memory", "forget", "2")


def record_run():
    replies = [write("index.html", PAGE), sh(ODD_FILES), sh("seq 2000"), write("draft.txt", "draft\n"), "Made."]
    flags = ["--out", "runs/solo", "--env", "GREETING=good-day"]
    hutch("run", "-p", "Make a page that greets.", *flags, replies=replies, HUTCH_CONTEXT_WINDOW="6000")
    hutch("undo", "runs/solo")
    edit = write("index.html", PAGE + "<footer>Bye</footer>\n")
    propose = [("remember", {"note": "Pages have a footer."})]
    hutch("resume", "runs/solo", "-p", "加上页脚", replies=[edit + propose, "Added."])


def record_team():
    replies = [
        hand_over(criteria=["app.txt greets"]),
        hand_over(approach="One file.", files=[{"path": "app.txt", "purpose": "the greeting"}]),
        write("app.txt", "hello password\n"),
        "Built.",
        write("test.sh", "grep hello app.txt\n") + hand_over(summary="One test.", findings=[]),
        hand_over(findings=[FINDING]),
        write("app.txt", "hello\n"),
        "Fixed.",
        hand_over(findings=[]),
    ]
    flags = ["--team", "--check", "grep hello app.txt", "--out", "runs/team"]
    hutch("run", "-p", "Greet in app.txt.", *flags, replies=replies)


def record_batch():
    for name in ("right", "unfinished", "wrong"):
        Path(f"tasks/{name}/tests").mkdir(parents=True)
        Path(f"tasks/{name}/instruction.md").write_text(f"Write 42 to answer.txt. This is the task '{name}'.\n")
        Path(f"tasks/{name}/tests/test.sh").write_text("grep -x 42 answer.txt\n")
    right, wrong = write("answer.txt", "42\n"), write("answer.txt", "41\n")
    replies = [right, "Done.", right, Raw(400, body={"error": {"message": "A scripted failure."}}), wrong, "Done."]
    hutch("batch", "tasks", "--out", "batch", "--jobs", "1", replies=replies, exit_code=3)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    record_memory()
    record_run()
    record_team()
    record_batch()
    for name in ("solo", "team"):
        Path(f"{name}.diff").write_bytes(hutch("diff", f"runs/{name}"))
