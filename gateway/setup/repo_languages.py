"""Works out `setup` and `check` from the files at the top of a repository."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import filter as matching

# The files whose text is needed. For the rest, the name is enough.
READ = (
    *("package.json", "pyproject.toml", "setup.cfg", "tox.ini", "requirements*.txt", "Makefile"),
    *("Gemfile", "composer.json", "pubspec.yaml", ".npmrc", "pip.conf", "*.lock", "*-lock.json"),
)
_INDEX = re.compile(
    r"""(?:index-url|find-links|registry|"resolved"|resolved|^-i|remote)\b"?[ =:]+["']?"""
    r"https?://(?:[^/@\s]*@)?([\w.-]+(?::\d+)?)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Contents:
    paths: Sequence[str]
    texts: Mapping[str, str]
    uses_unittest: bool = False

    def has(self, *patterns: str) -> bool:
        return any(matching(self.paths, each) for each in patterns)

    def says(self, name: str, regex: str) -> bool:
        return bool(re.search(regex, self.texts.get(name, ""), re.MULTILINE))


@dataclass(frozen=True)
class Toolchain:
    setup: str
    check: str
    programs: tuple[str, ...]  # what a developer runs; the machine must have the first


# A file at the top, and what follows from it. Of each group, the first that is found counts.
_BY_FILE: tuple[dict[str, Toolchain], ...] = (
    {"go.mod": Toolchain("go mod download", "go test ./...", ("go", "gofmt"))},
    {"Cargo.toml": Toolchain("cargo fetch", "cargo test", ("cargo",))},
    {
        "mvnw": Toolchain("./mvnw -B -DskipTests package", "./mvnw -B test", ("java", "./mvnw")),
        "pom.xml": Toolchain("mvn -B -DskipTests package", "mvn -B test", ("mvn",)),
        "gradlew": Toolchain("./gradlew testClasses", "./gradlew test", ("java", "./gradlew")),
        "build.gradle": Toolchain("gradle testClasses", "gradle test", ("gradle",)),
        "build.gradle.kts": Toolchain("gradle testClasses", "gradle test", ("gradle",)),
        "build.sbt": Toolchain("sbt update", "sbt test", ("sbt",)),
    },
    dict.fromkeys(
        ("*.sln", "*.slnx", "*.csproj", "*.fsproj"),
        Toolchain("dotnet restore", "dotnet test", ("dotnet",)),
    ),
    {"mix.exs": Toolchain("mix deps.get", "mix test", ("mix",))},
    {"Package.swift": Toolchain("swift package resolve", "swift test", ("swift",))},
    {"deno.json*": Toolchain("deno install", "deno test -A", ("deno",))},
)
_CMAKE = Toolchain(
    "cmake -B build",
    "cmake --build build && ctest --test-dir build --output-on-failure",
    ("cmake", "ctest"),
)


def toolchains(contents: Contents, is_installed: Callable[[str], bool]) -> list[Toolchain]:
    top = [path for path in contents.paths if "/" not in path]
    found = [*_python(contents, is_installed), *_node(contents), *_others(contents)]
    for group in _BY_FILE:
        found += [chain for pattern, chain in group.items() if matching(top, pattern)][:1]
    if not any(each.check for each in found):
        targets = [each for each in ("test", "check") if contents.says("Makefile", rf"^{each} *:")]
        if "CMakeLists.txt" in top:
            found.append(_CMAKE)
        elif targets:
            found.append(Toolchain("", f"make {targets[0]}", ("make",)))
    return found


def named_hosts(contents: Contents) -> tuple[str, ...]:
    """The package servers that the repository's own files point to."""
    hosts = (host.lower() for text in contents.texts.values() for host in _INDEX.findall(text))
    return tuple(dict.fromkeys(hosts))[:10]


def _python(contents: Contents, is_installed: Callable[[str], bool]) -> Iterator[Toolchain]:
    lists = [
        name
        for name in contents.texts
        if re.fullmatch(r"requirements([-_](dev|tests?))?\.txt", name)
    ]
    is_package = contents.has("setup.py") or contents.says(
        "pyproject.toml", r"^\[(project|tool\.poetry)\]"
    )
    has_tests = contents.has("test*.py", "*/test_*.py", "*_test.py")
    if not (lists or is_package or (has_tests and not contents.has("package.json", "go.mod"))):
        return
    names_pytest = any("pytest" in text for text in contents.texts.values())
    uses_pytest = has_tests and (names_pytest or not contents.uses_unittest)
    tests = "pytest" if uses_pytest else "unittest discover"
    if not uses_pytest and contents.has("tests/test*.py") and not contents.has("tests/__init__.py"):
        tests += " -s tests"
    for tool, setup in (("uv", "uv sync --all-extras"), ("poetry", "poetry install")):
        if contents.has(f"{tool}.lock") and is_installed(tool) and names_pytest == uses_pytest:
            yield Toolchain(setup, f"{tool} run python -m {tests}" * has_tests, (tool,))
            return
    wanted = [f"-r {name}" for name in lists]
    if is_package:
        extra = next(iter(_python_lists(contents, "project", "optional-dependencies")), "")
        wanted.append(f"-e '.[{extra}]'" if extra else "-e .")
        wanted += (f"--group {each}" for each in _python_lists(contents, "dependency-groups")[:1])
    wanted += ["pytest"] * (uses_pytest and not any(contents.says(n, r"^pytest\b") for n in lists))
    python, steps = ".venv/bin/python" if wanted else "python3", []
    if wanted:
        needs_new_pip = any(each.startswith("--group") for each in wanted)
        steps = ["python3 -m venv .venv", *[f"{python} -m pip install -U pip"] * needs_new_pip]
        steps.append(f"{python} -m pip install {' '.join(wanted)}")
    programs = tuple(dict.fromkeys(("python3", python)))
    yield Toolchain(" && ".join(steps), f"{python} -m {tests}" * has_tests, programs)


def _python_lists(contents: Contents, *keys: str) -> list[str]:
    """Which of the usual names for what tests need are in that table of pyproject.toml."""
    import tomllib

    with suppress(ValueError, KeyError, TypeError):
        table = tomllib.loads(contents.texts["pyproject.toml"])
        for key in keys:
            table = table[key]
        return [name for name in ("test", "tests", "testing", "dev") if name in table]
    return []


def _node(contents: Contents) -> Iterator[Toolchain]:
    if "package.json" not in contents.texts:
        return
    scripts = {}
    with suppress(ValueError, KeyError, TypeError):
        scripts = dict(json.loads(contents.texts["package.json"])["scripts"])
    locks = {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "bun.lock*": "bun install --frozen-lockfile",
        "package-lock.json": "npm ci",
        "package.json": "npm install --no-package-lock",
    }
    setup = next(command for lock, command in locks.items() if contents.has(lock))
    tool = setup.split()[0]
    if "no test specified" in str(scripts.get("test")):  # what `npm init` writes
        del scripts["test"]
    checks = {"test": f"{tool} {'run ' * (tool == 'bun')}test", "build": f"{tool} run build"}
    check = next((command for name, command in checks.items() if name in scripts), "")
    yield Toolchain(setup, check, (tool, "node"))


def _others(contents: Contents) -> Iterator[Toolchain]:
    if "Gemfile" in contents.texts:
        tests = "rspec" if contents.has("spec/*") else "rake test" * contents.has("Rakefile")
        setup = "bundle config set --local path vendor/bundle && bundle install"
        yield Toolchain(setup, tests and f"bundle exec {tests}", ("bundle", "ruby"))
    if "composer.json" in contents.texts:
        tests = "vendor/bin/phpunit" * contents.has("phpunit.xml*")
        check = "composer test" if contents.says("composer.json", r'"test"\s*:') else tests
        yield Toolchain("composer install -n", check, ("composer", "php", "vendor/bin/phpunit"))
    if "pubspec.yaml" in contents.texts:
        tool = "flutter" if contents.says("pubspec.yaml", r"sdk: *flutter") else "dart"
        yield Toolchain(f"{tool} pub get", f"{tool} test", (tool,))
