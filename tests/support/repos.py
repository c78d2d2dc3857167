"""A team with one repository, whose remote is a folder."""

import shutil

from tests.support.git import commit_files, git
from tests.support.tool_calls import one, passed, sh
from tests.support.wire import need

TOOLS = {"allow": ["group:fs", "group:runtime", "group:repo"]}


def make_remote(site, files=None):
    need(shutil.which("git"), "git")
    (remote := site.path.with_name("shop.git")).mkdir()
    git(remote, "init", "-q", "--bare", "-b", "main")
    commit_files(remote, "main", files or {"a.txt": "one\n"})
    return remote


async def start_team(site, repo, *others, **config):
    """`dev` may write `shop`. The others have the same tools."""
    need(shutil.which("bwrap"), "bubblewrap")
    agents = [{"id": "dev", "repos": {"shop": "write"}}, *others]
    agents = [{"tools": TOOLS} | each for each in agents]
    return await site.configure(agents, repos={"shop": repo}, **config).start()


async def in_clone(site, command, **more):
    """The output of a command that must pass."""
    result = await sh(site, command, cwd="repos/shop", **more)
    assert passed(result), result
    return result.removesuffix("[exit code 0]").strip()


async def pull_request(site, **more):
    return await one(site, "pull_request", repo="shop", title="A change", **more)
