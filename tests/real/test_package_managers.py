"""pip, npm and git fetch through the sandbox's proxy, from a server that the test starts."""

import json
import socket
import tarfile
import zipfile

from aiohttp import web

from tests.support.git import commit_files, git
from tests.support.tool_calls import passed, sh, start


def publish(folder, url):
    with zipfile.ZipFile(folder / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('from a wheel')")
        about = {
            "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        for name, text in about.items():
            wheel.writestr(f"tiny-1.0.dist-info/{name}", text)
    (folder / "links.html").write_text('<a href="tiny-1.0-py3-none-any.whl">tiny</a>')
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{url}/tiny.tgz"}}
    (folder / "package.json").write_text(json.dumps(version))
    with tarfile.open(folder / "tiny.tgz", "w:gz") as archive:
        archive.add(folder / "package.json", "package/package.json")
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (folder / "tiny").write_text(json.dumps(listing))
    git(folder, "init", "-q", "--bare", "-b", "main", "tiny.git")
    commit_files(folder / "tiny.git", "main", {"a": "from git"}, "First")
    git(folder / "tiny.git", "update-server-info")


async def test_packages_are_installed_from_a_listed_server(site, tmp_path):
    listener = socket.create_server(("127.0.0.1", 0))
    host = f"127.0.0.1:{listener.getsockname()[1]}"
    (served := tmp_path / "served").mkdir()
    publish(served, f"http://{host}")
    (app := web.Application()).router.add_static("/", served)
    await (runner := web.AppRunner(app)).setup()
    await web.SockSite(runner, listener).start()
    try:
        await start(site, sandbox={"network": ["127.0.0.1"]})
        for command in (
            f"python3 -m venv v && v/bin/pip install --no-index -f http://{host}/links.html tiny",
            f"npm install --no-audit --registry http://{host} tiny && ls node_modules/tiny",
            f"git clone -q http://{host}/tiny.git && cat tiny/a",
        ):
            assert passed(result := await sh(site, command)) and "refused" not in result, result
    finally:
        await runner.cleanup()
