"""A small disk that a test may fill."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

from tests.support.wire import ROOT, need

_PRIVATE = ("unshare", "--user", "--map-root-user", "--mount")
_MOUNT = 'mount -t tmpfs -o size=16m small "$0" && exec "$@"'


def run_with_small_disk(tests, folder):
    """Run pytest where `folder`, given as $SMALL_DISK, is a 16 MB disk that nobody else sees."""
    inside = [*_PRIVATE, "sh", "-c", _MOUNT, str(folder)]
    can = shutil.which("unshare") and not subprocess.run([*inside, "true"]).returncode
    need(can, "a private mount namespace (unshare)")
    pytest = [sys.executable, "-m", "pytest", "-q", f"--basetemp={folder}.tmp", str(tests)]
    env = os.environ | {"SMALL_DISK": str(folder)}
    return subprocess.run([*inside, *pytest], cwd=ROOT, env=env, capture_output=True, text=True)


def fill(disk, leaving=0):
    """Returns the file to delete."""
    assert shutil.disk_usage(disk).total <= 16 << 20
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))
    return disk / "filler"
