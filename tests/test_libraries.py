"""What the source may ask of its dependencies, and what it assumes of their shapes."""

import ast
import inspect
import re
import sys
import textwrap
import tomllib
from functools import cache
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path
from pkgutil import resolve_name

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
OURS = PROJECT["tool"]["importlinter"]["root_packages"]
NAMED_TUPLE = {"_asdict", "_fields", "_make", "_replace"}  # public, despite the underscore


@cache
def sources():
    files = (file for package in OURS for file in (ROOT / package).rglob("*.py"))
    return {
        file.relative_to(ROOT).as_posix(): list(ast.walk(ast.parse(file.read_text())))
        for file in files
        if "templates" not in file.relative_to(ROOT).parts
    }


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def imports(nodes):
    """Each name that is imported from a dependency: as the file calls it, and in full."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in node.names:
                full = ".".join(filter(None, (getattr(node, "module", ""), alias.name)))
                if full.partition(".")[0] not in (*OURS, *sys.stdlib_module_names):
                    yield alias.asname or alias.name.partition(".")[0], full


def private_uses(nodes):
    """Private names in imports, and private attributes that no class of the file has."""
    stored = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    allowed = NAMED_TUPLE | {node.attr for node in stored if ast.unparse(node.value) == "self"}
    allowed |= {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}
    yield from (full for _, full in imports(nodes) if any(map(is_private, full.split("."))))
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name("self" | "cls")):
                pass
            case ast.Attribute(ast.Call(ast.Name("super"))):
                pass  # `private_names_inherited` knows whose it is
            case ast.Attribute(attr=name) if is_private(name) and name not in allowed:
                yield name
            case ast.Call(ast.Name("getattr" | "setattr" | "hasattr"), [_, ast.Constant(name), *_]):
                yield from filter(is_private, [name])


def private_names_inherited(cls):
    """The private names in a class of ours that one of its foreign bases also has."""

    def names_in(each):
        try:
            source = textwrap.dedent(inspect.getsource(each))
        except (OSError, TypeError):  # built in
            return set(vars(each))
        return {*vars(each), *re.findall(r"(?:self|cls|super\(\))\.(\w+)", source)}

    foreign = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in OURS]
    written = re.findall(r"\b_\w+", inspect.getsource(cls))
    if not (own := set(filter(is_private, written))):
        return set()
    return own & {name for base in foreign if base is not cls for name in names_in(base)}


def subclasses_of_dependencies():
    for file, nodes in sources().items():
        foreign = {name for name, _ in imports(nodes)}
        for node in nodes:
            bases = node.bases if isinstance(node, ast.ClassDef) else ()
            if any(re.split(r"\W", ast.unparse(base))[0] in foreign for base in bases):
                module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
                yield getattr(import_module(module), node.name)


def test_no_private_name_of_a_dependency_is_used_or_overridden():
    assert not [(file, use) for file, nodes in sources().items() for use in private_uses(nodes)]
    classes = list(subclasses_of_dependencies())
    assert resolve_name("agents.models.completions:PlainClient") in classes
    assert not [(cls, names) for cls in classes if (names := private_names_inherited(cls))]


def test_the_search_for_private_names_finds_them():
    class Prying(resolve_name("openai.resources.chat:AsyncCompletions")):
        def client(self):
            return self._client, self._ours

    code = "from httpx._main import main; bot._post(); getattr(bot, '_request'); row._asdict()"
    found = set(private_uses(list(ast.walk(ast.parse(code)))))
    assert found == {"httpx._main.main", "_post", "_request"}
    assert private_names_inherited(Prying) == {"_client"}


def test_only_feishu_touches_the_table_of_modules():
    def touches(node):
        return (
            isinstance(node, ast.Attribute)
            and node.attr == "modules"
            and ast.unparse(node) == "sys.modules"
        )

    files = [file for file, nodes in sources().items() if any(map(touches, nodes))]
    assert files == ["channels/feishu/sdk.py"]


def test_every_imported_package_is_declared_and_bounded():
    project = PROJECT["project"]
    groups = (project["dependencies"], *project["optional-dependencies"].values())
    required = [Requirement(line) for group in groups for line in group]
    bounds = {canonicalize_name(r.name): {s.operator for s in r.specifier} for r in required}
    assert not [name for name, operators in bounds.items() if ">=" not in operators]
    assert all("<" in bounds[sdk] for sdk in ("openai", "anthropic", "pydantic-ai-slim"))

    providers = packages_distributions()
    imported = {
        full.partition(".")[0] for nodes in sources().values() for _, full in imports(nodes)
    }
    declared = {top for top in imported if bounds.keys() & map(canonicalize_name, providers[top])}
    assert imported == declared


@pytest.mark.parametrize(
    ("ours", "methods"),
    [
        ("agents.models.call_indexes:ReindexedStream", "__aiter__"),
        ("agents.models.completions:PlainClient", "request platform_headers"),
        ("agents.models.completions:PlainCompletions", "create"),
        ("agents.models.openrouter:RelayedOpenRouterModel", "validate_completion"),
        ("channels.telegram.client:_AiohttpRequest", "do_request parse_json_payload"),
        ("crewgate.network.connector:Connector", "connect close"),
        ("gateway.observability.spans:_Session", "send"),
        ("gateway.server:_Server", "main_loop capture_signals"),
        ("gateway.team.editing:_AsTyped", "resolve"),
        ("gateway.web.console:_Assets", "file_response"),
    ],
)
def test_the_library_still_has_each_method_that_we_override(ours, methods):
    """If it were renamed, ours would silently never be called."""
    cls = resolve_name(ours)
    for name in methods.split():
        assert name in vars(cls) and callable(getattr(cls.__base__, name))


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        ("openai:AsyncOpenAI.post", "content options cast_to stream stream_cls"),
        ("openai:AsyncOpenAI.request", "cast_to options"),
        ("aiohttp:TCPConnector.connect", "req traces timeout"),
        ("aiohttp:ClientRequest.update_proxy", "proxy proxy_auth proxy_headers"),
        ("discord.http:handle_message_parameters", "content allowed_mentions"),
        ("discord.http:MultipartParameters", "payload multipart files"),
        ("dotenv.parser:Binding", "key value original error"),
        ("opentelemetry.util.re:parse_env_headers", "liberal"),
    ],
)
def test_what_we_call_beyond_a_library_s_manual_keeps_its_parameters(function, parameters):
    assert set(parameters.split()) <= set(inspect.signature(resolve_name(function)).parameters)
