"""A dev-team folder that the release wrote has no `repos`, and merges by its own scripts."""

import shutil
import tarfile

from tests.support.wire import need, until
from tests.upgrade.world import FIXTURE


async def test_it_still_goes_from_a_request_to_production(site):
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")
    with tarfile.open(FIXTURE / "dev-team.tar.gz") as archive:
        archive.extractall(site.path, filter="data")
    await site.start()
    await site.api.post("/chat", text="build a home page")

    async def played():
        assert not site.rows("SELECT result FROM tasks WHERE state = 'failed'")
        for question in (await site.api.get("/questions"))["items"]:
            await site.api.post(f"/questions/{question['id']}/answer", choice="APPROVED")
        return site.rows("SELECT 1 FROM messages WHERE instr(text, 'demo is complete')")

    await until(played)
    assert (site.path / "production/site/index.html").is_file()
    assert "Merge demo" in (site.path / "logs/deploy.log").read_text()
