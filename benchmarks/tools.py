"""Tool calls and the start of the sandbox: python -m benchmarks.tools"""

from agents.sandbox import shell
from agents.sandbox.commands import permitted
from benchmarks.harness import median_ms, report, run, scratch_site
from tests.support.tool_calls import EVERYTHING, last_context, one, start


async def measure(agents, entries):
    async with scratch_site() as site:
        paths = {f"shared/f{n}": "read" if n % 2 else "write" for n in range(entries)}
        for path in paths:
            site.write(f"{path}/small.txt", "a line\n")
        site.write("shared/f0/large.txt", "a line\n" * 1_500_000 + "the end\n")
        (site.path / "shared/f0/gbk.csv").write_bytes("张三,研发部\n".encode("gbk") * 800_000)
        others = [{"id": f"a{n}", "tools": EVERYTHING} for n in range(agents - 1)]
        await start(site, *others, paths=paths)
        await site.chat("hello")
        context, toolbox = await last_context(site), site.gateway.team.crew.toolbox
        tools = (await toolbox.offer(context)).tools
        same = {"old_text": "the end", "new_text": "the end"}

        async def time(what, action, at_most):
            label = f"{what} ({agents} agents, {entries} paths)"
            report(label, await median_ms(action), "ms", at_most=at_most)

        def tool(name, **arguments):
            return lambda: tools[name].run(context, arguments)

        await time("offer the tools", lambda: toolbox.offer(context), 0.5)
        await time("read 7 B", tool("read", path="shared/f0/small.txt"), 10)
        await time("write 7 B", tool("write", path="note.txt", content="a line\n"), 10)
        await time(
            "read a page of 10 MB", tool("read", path="shared/f0/large.txt", offset=9_000_000), 10
        )
        await time("read a page of 10 MB in GBK", tool("read", path="shared/f0/gbk.csv"), 100)
        await time("edit 10 MB", tool("edit", path="shared/f0/large.txt", **same), 200)
        await time("exec `true`", tool("exec", command="true"), 150)
        await time("exec with 7 MB of output", tool("exec", command="seq 1000000"), 400)
        await time("a turn with one exec", lambda: one(site, "exec", command="true"), 300)
        await shell.start_process(context, "sleep 60", "")
        await time("exec `true` beside a process", tool("exec", command="true"), 150)


async def main():
    await measure(agents=2, entries=2)
    await measure(agents=30, entries=40)
    for words in (3, 20_000):

        async def match(line="npm run " + "'ab' " * words):
            permitted(line, ["git status", "npm run *"])

        report(
            f"match a command of {words} arguments", await median_ms(match, 5), "ms", at_most=300
        )


if __name__ == "__main__":
    run(main)
