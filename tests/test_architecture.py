"""What docs/architecture.md says of the files, and of adding a capability, is true."""

import re
import subprocess
import sys
from importlib import import_module
from textwrap import dedent

import gateway
from gateway.app import CAPABILITIES
from tests.support.wire import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")


def test_the_files_that_it_names_exist_and_no_part_is_left_out():
    named = set(re.findall(r"`(\w[\w/]*/(?:[a-z_]+\.(?:py|html))?)`", PAGE))
    assert len(named) > 50
    assert not [n for n in named if not ((ROOT / n).exists() or (ROOT / "gateway" / n).exists())]
    assert {f"{path.parent.name}/" for path in ROOT.glob("gateway/*/__init__.py")} <= named


async def test_the_example_capability_works(site, tmp_path, monkeypatch):
    (package := tmp_path / "added" / "headcount").mkdir(parents=True)
    (package / "__init__.py").touch()
    for code, name in re.findall(r"```python\n( +# gateway/headcount/(\S+).*?)```", PAGE, re.S):
        (package / name).write_text(dedent(code), "utf-8")
    monkeypatch.setattr(gateway, "__path__", [*gateway.__path__, str(package.parent)])
    headcount = import_module("gateway.headcount.capability").Headcount
    monkeypatch.setitem(CAPABILITIES, headcount, lambda g: headcount())

    await site.configure([{"id": "a"}, {"id": "b"}]).start()
    assert [post["text"] for post in await site.chat("/headcount")] == ["2"]
    assert "/headcount: Count the agents" in (await site.chat("/help"))[0]["text"]
    assert await site.api.get("/headcount") == 2


def test_the_list_of_commands_imports_nothing_slow():
    code = "import sys, gateway.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "gateway.importers.cli" in loaded
    assert not {"gateway.app", "asyncio", "fastapi", "pydantic", "sqlalchemy"} & set(loaded)
