"""`crewgate connect`, as a process, with a platform that answers at once."""

from benchmarks.harness import median_ms, report, run, scratch_site
from tests.simulators.feishu import FakeFeishu
from tests.simulators.telegram import FakeTelegram


async def main():
    async with scratch_site() as site, FakeFeishu() as feishu, FakeTelegram() as telegram:
        site.configure()

        async def connect(platform, *arguments, stdin=""):
            where = ("--replace", "--base-url", platform.url)
            ran = await site.cli("connect", platform.channel, *where, *arguments, stdin=stdin)
            assert ran.code == 0, ran.err

        async def by_scan():
            feishu.scan()
            await connect(feishu)

        ways = {
            "feishu": by_scan,
            "feishu --app-id": lambda: connect(feishu, "--app-id", "cli_main", stdin="app-secret"),
            "telegram": lambda: connect(telegram, telegram.account()["token"]),
        }
        for name, way in ways.items():
            report(f"crewgate connect {name}", await median_ms(way, 3), "ms", at_most=1500)


if __name__ == "__main__":
    run(main)
