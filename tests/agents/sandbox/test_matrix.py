"""The development team's permissions: every cell, by file tool and by command."""

import subprocess

import pytest

from tests.simulators.model import call
from tests.support.tool_calls import EVERYTHING, one, passed, sh, start, use

ROLES = ("pm", "architect", "lead", "dev", "qa", "ops")
MATRIX = {
    "shared/prd": "wrrrr-",
    "shared/architecture": "rwrr--",
    "shared/code": "rrrwrr",
    "shared/test-results": "rrrrw-",
    "shared/deployments": "rrr--w",
    "shared/status": "rrw---",
    "work": "-r-ww-",
    "{outside}/production": "---r-w",
    "{outside}/mirror.git": "---r-w",
    "{outside}/logs": "---rrw",
}
WORDS = {"r": "read", "w": "write", "-": "none"}
GIT = {
    "pm": [],
    "architect": ["clone", "diff"],
    "lead": [],
    "dev": ["clone", "branch", "commit", "push"],
    "qa": ["clone", "pull"],
    "ops": ["pull"],
}


@pytest.mark.parametrize("around", [None, "write"])
async def test_every_cell(site, tmp_path, around):
    """`around` opens all of shared/ first, so that each cell is an exception to it."""
    rows = {path.format(outside=tmp_path): cells for path, cells in MATRIX.items()}
    for path in rows:
        site.write(f"{path}/file.txt", "the content")
    agents = [
        {
            "id": role,
            "tools": EVERYTHING,
            "paths": ({"shared": around} if around else {})
            | {p: WORDS[cells[at]] for p, cells in rows.items() if around or cells[at] != "-"},
        }
        for at, role in enumerate(ROLES)
    ]
    await start(site, *agents[1:], **agents[0])
    for at, role in enumerate(ROLES):
        calls, script = [], ""
        for path in rows:
            where = site.path / path
            calls += [
                call("read", path=f"{path}/file.txt"),
                call("write", path=f"{where}/{role}-write", content="x"),
                call("apply_patch", input=f"*** Add File: {where}/{role}-patch\n+x"),
                call("edit", path=f"{where}/file.txt", old_text="the", new_text="the"),
            ]
            script += f"cat {path}/file.txt {where}/file.txt; echo x > {where}/{role}-exec; "
            script += 'echo " status $?"; '
        command = call("exec", command=f"exec 2>/dev/null; {script}")
        *results, output = await use(site, *calls, command, agent=role, chat=role)
        results, lines = iter(results), output.splitlines()[:-1]
        for (path, cells), line in zip(rows.items(), lines, strict=True):
            read, *writes = (next(results) for _ in range(4))
            readable, writable = cells[at] != "-", cells[at] == "w"
            assert ("the content" in read, line.count("the content")) == (readable, 2 * readable)
            assert [not each.startswith("Error") for each in writes] == [writable] * 3, (role, path)
            assert line.endswith("status 0") == writable, (role, path, line)
            assert len(list((site.path / path).glob(f"{role}-*"))) == 3 * writable


async def test_the_git_row_against_a_bare_repository(site):
    bare = site.path / "origin.git"
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", bare], check=True)
    agents = [
        {
            "id": role,
            "tools": EVERYTHING,
            "commands": [f"git {verb} *" for verb in verbs] + ["git add *"] * (role == "dev"),
            "paths": {"origin.git": "write" if role == "dev" else "read", f"work/{role}": "write"},
        }
        for role, verbs in GIT.items()
    ]
    await start(site, *agents[1:], **agents[0])
    assert passed(await sh(site, "git clone origin.git copy", agent="dev"))
    assert f"url = {bare}\n" in await one(site, "read", path="copy/.git/config", agent="dev")
    await use(site, call("write", path="copy/a.txt", content="one"), agent="dev")
    pushed = await sh(
        site, "git add *.txt && git commit -m 'a; b' && git push", agent="dev", cwd="copy"
    )
    assert passed(pushed), pushed
    log = subprocess.check_output(["git", "-C", bare, "log", "--format=%an %s"], text=True)
    assert log == "dev a; b\n"

    for role, verbs in GIT.items():
        subprocess.run(["git", "clone", "-q", bare, site.path / "work" / role], check=True)
        lines = {
            verb: f"cd work/{role} && git {verb}" for verb in ("diff", "branch", "push", "pull")
        }
        lines["clone"] = f"git clone {bare} work/{role}/again"
        lines["commit"] = f"cd work/{role} && git commit --allow-empty -m more"
        reading = (call("exec", command=lines.pop(verb)) for verb in ("diff", "branch", "clone"))
        results = dict(
            zip(("diff", "branch", "clone"), await use(site, *reading, agent=role), strict=True)
        )
        results |= {verb: await sh(site, line, agent=role) for verb, line in lines.items()}
        assert {verb for verb in results if passed(results[verb])} == set(verbs), results
