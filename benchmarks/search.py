"""`search` in a repository's clone, and the sandbox's proxy: python -m benchmarks.search"""

from agents.files.search import search_files
from agents.files.view import Files
from agents.sandbox import shell
from benchmarks.harness import median_ms, report, run, scratch_site
from tests.support.git import git
from tests.support.tool_calls import last_context, one, start

IGNORED = "*.pyc\n__pycache__/\n/build\n*.log\nnode_modules\n.env\ndist/\n*.egg-info\n"
SEARCHES = {
    "a word": ("function_19", "*19.py"),
    "a word that is nowhere": ("no_such_name", ""),
    "a regular expression": (r"(?i)class \w+error|todo", ""),
    "files by name": ("", "f19999.py"),
}


async def measure(count):
    async with scratch_site() as site:
        site.write("source/.gitignore", IGNORED)
        for n in range(count):
            text = f"def function_{n}(value):\n    return value + {n}\n" * 40
            site.write(f"source/p{n // 1000}/m{n // 25}/f{n}.py", text)
        for command in ("init -q -b main", "add .", "-c gc.auto=0 commit -qm First"):
            git(site.path / "source", *command.split())
        agent = {"id": "dev", "repos": {"shop": "read"}}
        await site.configure([agent], repos={"shop": {"url": "source"}}).start()
        assert "repos/shop/p0/m0/f1.py:1:" in await one(site, "search", pattern=r"function_1\(")
        files = Files(await last_context(site))
        for what, (pattern, glob) in SEARCHES.items():
            took = await median_ms(lambda p=pattern, g=glob: search_files(files, p, "", g), 5)
            report(f"search for {what} ({count} files)", took, "ms", at_most=300)


async def main():
    for count in (20, 20_000):
        await measure(count)
    async with scratch_site() as site:
        await start(site, sandbox={"network": []})
        await site.chat("hello")
        context = await last_context(site)
        took = await median_ms(lambda: shell.run_command(context, "true"))
        report("exec `true` with the proxy", took, "ms", at_most=200)


if __name__ == "__main__":
    run(main)
