"""Submodules and Git LFS files. A commit only points to them, so they are not fetched or pushed."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from agents.repos.git import WITHOUT_SETTINGS, git, run_git, split_names
from crewgate.phrases import Phrase, Reason

# Prints the files that were put in a submodule's empty folder. Git itself sees none of them.
LIST_STRAYS = r"""git ls-files -s | sed -n 's/^160000[^\t]*\t//p' | while read -r each; do
  [ -e "$each/.git" ] || find "./$each" -type f 2>/dev/null; done | sed 's,^\./,?? ,'"""

_SUBMODULE, _LINK = "160000", "120000"
_EMPTY_FILE = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"  # which Git LFS leaves as it is
_MOST_NAMES = 5
_SUBMODULES = Phrase("submodules are empty folders ({names})", "子模块是空文件夹（{names}）")
_LFS_FILES = Phrase("Git LFS files are only pointers ({names})", "Git LFS 文件只是指针（{names}）")
_INCOMPLETE = Phrase(
    "Clones of `{repo}` are incomplete: {what}. Agents, `check` and deployments do not get their "
    "content, and changes to them cannot be pushed.",
    "`{repo}` 的克隆不完整：{what}。成员、`check` 和部署都拿不到其内容，对它们的改动也无法推送。",
)


@dataclass(frozen=True, slots=True)
class _Tree:
    """The id of each path's object."""

    submodules: dict[str, str]
    lfs_files: dict[str, str]
    others: dict[str, str]

    @property
    def pointers(self) -> dict[str, str]:
        return self.submodules | self.lfs_files


async def what_clones_lack(folder: Path, commit: str, repo: str) -> Reason | None:
    tree = await _read(folder, commit)
    kinds = [
        phrase.reason(names=_listed([*names]))
        for phrase, names in ((_SUBMODULES, tree.submodules), (_LFS_FILES, tree.lfs_files))
        if names
    ]
    return _INCOMPLETE.reason(repo=repo, what=Reason.join(kinds)) if kinds else None


async def broken_pointers(folder: Path, commit: str) -> list[str]:
    """The paths at which the commits that the mirror lacks could point to nothing.

    A pointer that was pushed before may be merged in, moved or deleted.
    """
    listed = await git(folder, "rev-list", "--boundary", commit, "--not", "--alternate-refs")
    earlier = [await _read(folder, each[1:]) for each in listed.split() if each[0] == "-"]
    if not earlier:
        return []
    tree = await _read(folder, commit)
    pointers = {target for each in earlier for target in each.pointers.values()}
    plain = {target for each in earlier for target in each.others.values()}
    new = [path for path, target in tree.pointers.items() if target not in pointers]
    taken_out_of_lfs = pointers - plain
    return new + [path for path, target in tree.others.items() if target in taken_out_of_lfs]


def _listed(names: list[str]) -> str:
    text = ", ".join(names[:_MOST_NAMES]) + ", …" * (len(names) > _MOST_NAMES)
    return os.fsencode(text).decode(errors="replace")


async def _read(folder: Path, commit: str) -> _Tree:
    tree, in_lfs = _Tree({}, {}, {}), set()
    listed = await git(folder, "ls-tree", "-r", "-z", commit)
    if ".gitattributes\0" in listed:
        in_lfs = await _lfs_paths(folder, commit)
    for entry in split_names(listed):
        details, _, path = entry.partition("\t")
        mode, _, target = details.split()
        if mode == _SUBMODULE:
            tree.submodules[path] = target
        elif path in in_lfs and mode != _LINK and target != _EMPTY_FILE:
            tree.lfs_files[path] = target
        else:
            tree.others[path] = target
    return tree


async def _lfs_paths(folder: Path, commit: str) -> set[str]:
    """Before 2.40, git reads a commit's attributes only from an index."""
    with TemporaryDirectory() as empty:
        env = WITHOUT_SETTINGS | {"GIT_INDEX_FILE": f"{empty}/index", "GIT_WORK_TREE": empty}
        env["GIT_DIR"] = "."
        (await run_git(folder, "read-tree", commit, env=env)).checked()
        found = await run_git(folder, "ls-files", "-z", ":(attr:filter=lfs)", env=env)
    return set(split_names(found.checked()))
