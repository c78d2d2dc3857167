"""Starts a command for an agent: in bubblewrap, or unconfined if `sandbox.mode` is off."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from agents.files import disk
from agents.files.policy import Policy, split_entry
from agents.files.rules import PathAccess, fixed
from agents.files.view import COPIES_LINK, Files, as_tool_errors, links_by_command
from agents.repos.mounts import link_repos
from agents.repos.places import SANDBOX_HOME
from agents.sandbox.limits import ResourceLimits
from agents.sandbox.links import (
    copy_before_writing,
    link_home,
    link_workspace,
    move_replaced_to_copies,
    symlink_arguments,
)
from agents.sandbox.loopback import Loopback
from agents.sandbox.mounts import Mounts
from agents.sandbox.programs import program
from agents.sandbox.running import RunningCommand
from agents.tools.tool import ToolContext, ToolError
from crewgate.phrases import Reason

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ISOLATION = "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try"
# Without a sandbox to die with the gateway, a watcher ends the group when the gateway's pipe closes.
_WATCHED = '(read _ </dev/fd/$0; kill -9 0) >/dev/null 2>&1 & exec "$@"'
# The NUL tells the gateway that the sandbox started. If the gateway died too early for bubblewrap
# to notice, that write fails and nothing runs.
_OPENING = 'printf "\\0" || exit; eval "shift; $1"'
# A clone stores its source's path as given, and a link's path is this conversation's alone.
_GIT = (
    'git() ( [ "$1" = clone ] && for word; do shift; case $word in *.git | */*)'
    ' [ -e "$word/HEAD" ] || [ -e "$word/.git" ] && word=$(cd -P -- "$word" && pwd);; esac;'
    ' set -- "$@" "$word"; done; command git "$@" ); '
)
# `sed -i` replaces the link that it is given. Give it the one among the agent's own copies.
_SED = (
    "sed() ( own=; [ $# -lt 500 ] && for word; do shift;"  # the loop's time is quadratic
    " case $word in -i | -[Enrsz]i | --in-place) own=1;; esac;"
    f' [ "$own" ] && [ -L "$word" ] && case $(readlink -- "$word") in {COPIES_LINK}/*)'
    ' word=$(readlink -- "$word");; esac; set -- "$@" "$word"; done; command sed "$@" ); '
)


@dataclass(frozen=True, slots=True)
class ProgramSetup:
    """What a coding agent's program gets beyond a command."""

    home: Path | None = None  # writable, and its $HOME
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Path] = ()  # read-only
    path: Sequence[Path] = ()
    descriptors: Sequence[int] = ()

    def environment(self, usual: dict[str, str]) -> dict[str, str]:
        path = {"PATH": ":".join([*map(str, self.path), usual["PATH"]])}
        return {**usual, **path, **({"HOME": str(self.home)} if self.home else {}), **self.env}


def launch(
    context: ToolContext,
    script: str,
    cwd: str,
    seconds: float,
    loopback: Loopback | None = None,
    setup: ProgramSetup | None = None,
) -> RunningCommand:
    """Without a `loopback` from `shell.loopback`, a private network is this command's alone."""
    loopback, setup = loopback or Loopback(), setup or ProgramSetup()
    confined = context.agent.sandbox.mode != "off"
    bwrap = program("bwrap") if confined else ""
    if os.name != "posix":
        raise ToolError(
            Reason(
                "commands need a POSIX shell. On Windows, use WSL or Docker.",
                "运行命令需要 POSIX shell。Windows 上请使用 WSL 或 Docker。",
            )
        )
    files = Files(context)
    policy = files.policy
    if setup.home:
        policy.rules.append(fixed(setup.home, PathAccess.WRITE))
    with as_tool_errors("the command's folders"), ExitStack() as exit_stack:
        for each in (policy.home, policy.own / "home", policy.copies):
            disk.make_folder(each)
        limits = ResourceLimits(context.agent.sandbox, policy.home.parent)
        mounts = Mounts(policy, exit_stack)
        bash = shutil.which("bash", path=SYSTEM_PATH) or "/bin/sh"
        wrappers = _GIT * ("clone" in script) + _SED * ("sed" in script)
        shell = [bash, "-c", _OPENING, "sh", limits.wrap_script(wrappers + script)]
        arguments = mounts.arguments(limits.scratch, setup.mounts) if confined else []
        link_home(policy)
        if context.agent.repos:
            link_repos(policy)
        links = link_workspace(policy) if confined else set()
        if not (folder := files.readable(cwd or ".")).is_dir():
            raise ToolError(Reason(f"{cwd} is not a folder.", f"{cwd} 不是文件夹。"))
        if not confined:
            env = setup.environment(_environment(policy, os.environ["PATH"]))
            return _unconfined(shell, folder, env, seconds, limits, setup.descriptors)
        copy_before_writing(files, script, folder)

        arguments = [
            *symlink_arguments(policy),
            *arguments,
            "--remount-ro",
            "/",
            "--chdir",
            policy.in_sandbox(str(folder)),
        ]
        arguments += [*_ISOLATION.split(), "--die-with-parent", "--cap-drop", "ALL"]
        arguments += ["--uid", str(os.getuid()), "--gid", str(os.getgid())]
        if not loopback.netns_prefix and context.agent.sandbox.has_private_network:
            arguments.append("--unshare-net")
        for name, value in setup.environment(
            {**loopback.env, **_environment(policy, SYSTEM_PATH)}
        ).items():
            arguments += ["--setenv", name, value]
        # Through a descriptor, since anyone on the machine can list a program's arguments.
        args_file = exit_stack.enter_context(open(os.memfd_create("arguments"), "wb"))  # noqa: PTH123
        args_file.write(b"".join(os.fsencode(each) + b"\0" for each in arguments))
        args_file.seek(0)
        argv = [*loopback.netns_prefix, bwrap, "--args", str(args_file.fileno()), *shell]
        descriptors = [args_file.fileno(), *mounts.descriptors, *setup.descriptors]
        running = RunningCommand(argv, seconds, limits, env={}, descriptors=descriptors)
    links_by_command[running] = links
    running.done.add_done_callback(
        lambda _: move_replaced_to_copies(policy, links_by_command.pop(running))
    )
    return running


def _unconfined(
    shell: list[str],
    folder: Path,
    env: dict[str, str],
    seconds: float,
    limits: ResourceLimits,
    descriptors: Sequence[int],
) -> RunningCommand:
    theirs, ours = os.pipe()
    try:
        argv = ["/bin/sh", "-c", _WATCHED, str(theirs), *shell]
        running = RunningCommand(
            argv, seconds, limits, env=env, cwd=folder, descriptors=[theirs, *descriptors]
        )
    except BaseException:
        os.close(ours)
        raise
    finally:
        os.close(theirs)
    running.done.add_done_callback(lambda _: os.close(ours))
    return running


def _environment(policy: Policy, path: str) -> dict[str, str]:
    agent = policy.agent
    programs = (split_entry(policy.team, each)[0] / "bin" for each in agent.sandbox.mounts)
    has_fixed_home = agent.repos and agent.sandbox.mode != "off"
    env = {
        "PATH": ":".join([*(str(each) for each in programs if each.is_dir()), path]),
        "HOME": str(SANDBOX_HOME if has_fixed_home else policy.own / "home"),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "TZ": policy.context.config.timezone,
        "PYTHONUNBUFFERED": "1",
        "GIT_TERMINAL_PROMPT": "0",
    }
    for role in ("AUTHOR", "COMMITTER"):
        env |= {
            f"GIT_{role}_NAME": agent.label,
            f"GIT_{role}_EMAIL": f"{agent.id}@crewgate.invalid",
        }
    return env | {name: value.get_secret_value() for name, value in agent.env.items()}
