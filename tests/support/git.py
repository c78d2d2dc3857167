"""Git, as a person at another machine would use it."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0", "no_proxy": "127.0.0.1"}
_PERSON = ("-c", "user.name=Pat", "-c", "user.email=pat@example.invalid")


def git(folder, *arguments):
    """Its output. Raises `CalledProcessError` if it fails."""
    command = ["git", *_PERSON, *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, env=os.environ | _ENV, text=True).strip()


def commit_files(remote, branch, files, message="A change", start="main"):
    """Push a commit to `branch`, which begins at `start` if it is new. Returns the commit."""
    with TemporaryDirectory() as folder:
        git(folder, "clone", "-q", "-c", "advice.detachedHead=false", remote, ".")
        known = git(folder, "branch", "-r", "--format=%(refname:short)").split()
        if tip := next((b for b in (f"origin/{branch}", f"origin/{start}") if b in known), None):
            git(folder, "checkout", "-q", tip)
        for name, text in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", message)
        git(folder, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        return git(folder, "rev-parse", "HEAD")
