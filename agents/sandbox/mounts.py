"""Turns a policy into bubblewrap's mounts, so that a command can do no more than the file tools."""

import errno
import os
import re
import stat
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from agents.files import disk
from agents.files.policy import STATUS, Policy, split_entry
from agents.files.rules import ANY, PathAccess, Rule, ceiling, decide, fits, fixed, grant
from agents.repos.mounts import repo_arguments
from agents.tools.tool import ToolError
from crewgate.phrases import Reason

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = (
    "alternatives ld.so.cache ssl/certs ssl/openssl.cnf pki/tls/certs pki/ca-trust ca-certificates "
    "passwd group hosts nsswitch.conf resolv.conf localtime fonts mime.types os-release "
    "protocols services"
)
_FILE_NAME = re.compile(r".*\.(?!git$|ssh$|aws$|d$|com$|org$|net$|cn$|io$)[A-Za-z]\w{0,4}")
_NEW = "\0"  # stands for a name that no entry singles out
_MOST = 500
_TMP = Path("/tmp")


class Mounts:
    """Sources are passed as descriptors, which stay open until `exit_stack` closes."""

    def __init__(self, policy: Policy, exit_stack: ExitStack) -> None:
        self._policy, self._exit_stack = policy, exit_stack
        self.descriptors: list[int] = []
        self._arguments: list[str] = []
        self._remount_read_only: list[Path] = []
        self._bound: list[Path] = []

    def arguments(self, scratch: int, programs: Sequence[Path] = ()) -> list[str]:
        """/tmp and /dev/shm are held in memory, so each takes at most `scratch` bytes."""
        policy, in_memory = self._policy, ["--size", str(scratch), "--tmpfs"]
        system = [*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC.split())]
        extra = [split_entry(policy.team, each)[0] for each in policy.agent.sandbox.mounts]
        read_only = {
            path: policy.resolve_links(path)
            for path in (*system, *extra, *programs)
            if path.exists()
        }
        rules = [*policy.rules, fixed(policy.projects, PathAccess.READ, ANY, STATUS, lowers=True)]
        rules += (
            grant(real, PathAccess.READ) for real in read_only.values() if not policy.access(real)
        )
        if not policy.access(policy.team):  # it may lie inside a read-only mount
            rules.append(ceiling(policy.team, PathAccess.NONE))

        self._visit(Path("/"), rules, None)
        named = [split_entry(policy.team, each)[0] for each in (*policy.agent.paths, "projects")]
        for path in (*read_only, *named):
            self._link(path)
        self._remount_read_only.append(
            Path("/proc")
        )  # a root gateway's commands could set kernel options
        self._remount_read_only.append(Path("/dev"))
        special = ["--proc", "/proc", "--dev", "/dev", *in_memory, "/dev/shm"]
        remounts = [
            word for path in self._remount_read_only for word in ("--remount-ro", str(path))
        ]
        if policy.agent.repos:
            special += repo_arguments(policy)
        words = (*in_memory, str(_TMP), *self._arguments, *special, *remounts)
        return list(map(policy.in_sandbox, words))

    def _visit(self, path: Path, rules: list[Rule], inherited: PathAccess | None) -> None:
        """`inherited` is the access that the parent mount gives here; None if that is empty."""
        depth = len(path.parts)
        rules = [rule for rule in rules if rule.leads_to(path.parts)]
        access = decide(rules, (*path.parts, _NEW))
        deeper = [
            rule
            for rule in rules
            if len(rule.segments) > depth
            and (rule.access < access or (rule.access > access and not rule.ceiling))
        ]
        mode = self._mode(path, rules, access, deeper, inherited)
        if not mode or stat.S_ISLNK(mode):
            if mode and inherited is None and access:
                self._symlink(path)
            return
        if not stat.S_ISDIR(mode):
            if (own := decide(rules, path.parts)) != (inherited or PathAccess.NONE):
                self._bind(path, own)
            return

        rebuilt = bool(access) and (
            path in (path.parent, self._policy.team)
            or _restricts_future_names(deeper, depth, access)
        )
        names = _names(path, rules if rebuilt else deeper, every=rebuilt)
        if rebuilt or not access:
            if inherited is not None or path == self._policy.team or (names and self._in_tmp(path)):
                self._arguments += ["--tmpfs", str(path)]
                self._remount_read_only.append(path)
        elif access != inherited or (deeper and access is PathAccess.WRITE):
            self._bind(path, access)  # also pins it: a mount point cannot be renamed
        for name in names:
            self._visit(path / name, rules, None if rebuilt or not access else access)

    def _in_tmp(self, path: Path) -> bool:
        """In /tmp, a write next to a mounted path would seem to succeed, and then be lost."""
        return _TMP in path.parents and not any(map(path.is_relative_to, self._remount_read_only))

    def _mode(
        self,
        path: Path,
        rules: list[Rule],
        access: PathAccess,
        deeper: list[Rule],
        inherited: PathAccess | None,
    ) -> int:
        """The path's `st_mode`, or 0. A missing path is created if it needs a mount."""
        try:
            return path.lstat().st_mode
        except OSError as error:
            if inherited is not None and error.errno != errno.ENOENT:
                raise _cannot_guard(path, error) from None
        ahead = [rule.access for rule in deeper if not rule.ceiling]
        opens = PathAccess.WRITE in (access, *ahead) and any(
            rule.access is PathAccess.WRITE and len(rule.segments) >= len(path.parts)
            for rule in rules
        )
        if not opens and (inherited is None or (access >= inherited and not deeper)):
            return 0
        folders = (text for text in self._policy.agent.paths if text.endswith(("/", "/**")))
        is_folder = deeper or any(Path(text.rstrip("*")).name == path.name for text in folders)
        try:
            if not is_folder and _FILE_NAME.fullmatch(path.name):
                if not opens and path.is_relative_to(self._policy.clones):
                    return 0  # git would commit a stand-in, and the push guards the name
                os.close(disk.open_path(path, os.O_CREAT | os.O_RDONLY))
                return stat.S_IFREG
            disk.make_folder(path)
            return stat.S_IFDIR
        except OSError as error:
            if inherited is PathAccess.WRITE and error.errno != errno.EROFS:
                raise _cannot_guard(path, error) from None
            return 0

    def _bind(self, path: Path, access: PathAccess) -> None:
        if not access:
            # The mount allows no devices, so this cannot even be opened.
            self._arguments += ["--ro-bind", os.devnull, str(path)]
            return
        if len(self.descriptors) >= _MOST:
            raise ToolError(
                Reason(
                    f"`paths` needs over {_MOST} mounts. Name folders instead of using `*`.",
                    f"`paths` 需要的挂载超过了 {_MOST} 个。请直接写文件夹，不要用 `*`。",
                )
            )
        descriptor = disk.open_path(path, disk.HANDLE)
        self._exit_stack.callback(os.close, descriptor)
        if stat.S_ISLNK(os.fstat(descriptor).st_mode):
            raise ToolError(
                Reason(
                    f"{path} changed while the sandbox was being set up. Try again.",
                    f"{path} 在沙箱准备期间发生了变化，请重试。",
                )
            )
        self.descriptors.append(descriptor)
        self._bound.append(path)
        option = "--bind-fd" if access is PathAccess.WRITE else "--ro-bind-fd"
        self._arguments += [option, str(descriptor), str(path)]

    def _link(self, path: Path) -> None:
        """Repeat the links on the way to a path, such as /bin, where no mount brings them."""
        link = next((each for each in (*path.parents[::-1], path) if each.is_symlink()), None)
        if link and not any(map(link.is_relative_to, self._bound)):
            self._symlink(link)

    def _symlink(self, link: Path) -> None:
        self._bound.append(link)
        self._arguments += ["--symlink", os.path.realpath(link), str(link)]


def _cannot_guard(path: Path, error: OSError) -> ToolError:
    """Going on without the mount would let one command hide a path and the next uncover it."""
    return ToolError(
        Reason(
            f"nothing was run: the sandbox cannot guard {path} ({error.strerror}).",
            f"没有运行任何命令：沙箱无法保护 {path}（“{error.strerror}”）。",
        )
    )


def _restricts_future_names(deeper: list[Rule], depth: int, access: PathAccess) -> bool:
    """Whether a pattern takes access away from names that may yet appear in this folder.

    No mount can cover those, so the folder is rebuilt from what is in it now, and takes no more.
    """
    return any(
        rule.access < access and not isinstance(rest[0], str) and rest != (ANY,)
        for rule in deeper
        for rest in [rule.segments[depth:]]
    )


def _names(folder: Path, rules: list[Rule], *, every: bool) -> list[str]:
    """The names in a folder that these rules single out, whether or not they exist."""
    steps = {step for rule in rules for step in rule.segments[len(folder.parts) :][:1]}
    names = {step for step in steps if isinstance(step, str)}
    patterns = [ANY] if every else [step for step in steps if not isinstance(step, str)]
    found = disk.names_in(folder) if patterns else []
    return sorted(names | {name for name in found if any(fits(each, name) for each in patterns)})
