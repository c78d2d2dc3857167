"""Commands: their environment, their limits, and their end."""

import asyncio
import os
import re
import secrets
import time
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from agents.sandbox import shell
from agents.sandbox.limits import KEPT_FREE
from agents.tools.toolbox import Toolbox
from gateway.tools.files_and_shell import FileAndShellTools
from tests.simulators.model import call
from tests.support.tool_calls import EVERYTHING, last_context, one, passed, sh, start, use
from tests.support.wire import free_port, until

MODES = pytest.mark.parametrize("mode", ["all", "off"])


@pytest.fixture
def sleep():
    """A command that no other process on the machine is running."""
    return f"sleep 600.{secrets.randbelow(10**9)}"


def sleepers(sleep):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == sleep.split()]


def reach(port):
    return f"exec 3<>/dev/tcp/127.0.0.1/{port}"


async def test_the_environment_is_clean_and_env_is_in_no_argument_list(site, monkeypatch, tmp_path):
    monkeypatch.setenv("GATEWAY_ONLY", "not-for-commands")
    site.write(tmp_path / "toolset/bin/greet", "#!/bin/sh\necho hello").chmod(0o755)
    await start(
        site, env={"TOKEN": "given-token", "PORT": 80}, sandbox={"mounts": f"{tmp_path}/toolset"}
    )
    seen = await sh(site, "greet; env; cat /proc/*/environ; grep CapEff /proc/self/status")
    assert all(each in seen for each in ("hello", "TOKEN=given-token", "PORT=80", "\t" + "0" * 16))
    assert "not-for-commands" not in seen
    assert "given-token" not in await sh(site, "cat /proc/*/cmdline")
    assert not passed(await sh(site, f"touch {tmp_path}/toolset/x"))
    assert (await one(site, "read", path=f"{tmp_path}/toolset/bin/greet")).startswith("Error")


@pytest.mark.parametrize("network", [False, True])
async def test_network(site, model, network):
    await start(site, sandbox={"network": network})
    assert passed(await sh(site, reach(model.url.rpartition(":")[2]))) == network


@pytest.mark.parametrize("broken", [False, True])
async def test_without_a_sandbox_nothing_runs(site, monkeypatch, tmp_path, broken):
    await start(site)
    if broken:
        site.write(tmp_path / "bin/bwrap", "#!/bin/sh\necho no permission; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    result = await sh(site, f"echo > {tmp_path}/ran")
    assert "apt install bubblewrap" in result
    assert ("no permission" in result) == broken
    assert not (tmp_path / "ran").exists()


async def test_failures_and_wrong_input_are_explained(site):
    await start(site)
    assert await sh(site, "echo out; echo err >&2; cat; exit 3") == "out\nerr\n[exit code 3]"
    assert passed(await sh(site, "mktemp && touch ~/file"))
    assert "[exit code 2]" in await sh(site, "echo 'open")
    assert "not a folder" in await sh(site, "pwd", cwd="missing")
    assert "closed" in await sh(site, "pwd", cwd=str(site.path))
    for command in ("", "a\0b", "x" * 100_001):
        assert "give a command" in await sh(site, command)


async def test_long_output_is_cut_and_only_its_agent_can_read_the_rest(site, set_constant):
    await start(site, {"id": "pm"})
    result = await sh(site, "seq 20000")
    assert len(result) < 17_000
    assert result.endswith("20000\n[exit code 0]")
    head, path, offset = re.match(r'(?s)(.*)\n\[.*path="(.*)", offset=(\d+)', result).groups()
    rest = await one(site, "read", path=path, offset=offset)
    assert (head + rest).startswith("\n".join(map(str, range(1, 5000))))
    assert "closed" in await one(site, "read", path=path, agent="pm")
    set_constant("agents.sandbox.running.MAX_OUTPUT", 3 << 20)
    assert "it printed over 3 MB" in await sh(site, "yes")


@MODES
async def test_nothing_outlives_its_command_or_the_timeout(site, sleep, mode):
    await start(
        site,
        {"id": "pm", "tools": EVERYTHING, "sandbox": {"mode": mode, "timeout": 0.5}},
        sandbox={"mode": mode},
    )
    detached = f"setsid {sleep}" if mode == "all" else sleep
    assert passed(await sh(site, f"{detached} & echo left"))
    assert "timed out after 0.5 s" in await sh(site, f"{detached} & {sleep}", agent="pm")
    await until(lambda: not sleepers(sleep))


async def test_stop_ends_commands_and_processes(site, model, sleep):
    await start(site)
    model.answer = lambda _: [
        call("process", command=sleep),
        call("exec", command=f"setsid {sleep} & {sleep}"),
    ]
    await site.api.post("/chat", text="go")
    await until(lambda: len(sleepers(sleep)) == 3)
    await site.api.post("/chat", text="/stop")
    await until(lambda: not sleepers(sleep))


@MODES
async def test_kill_9_during_an_appending_command_leaves_one_line(site, model, sleep, mode):
    log = site.write("shared/log.txt", "")
    agent = {
        "id": "dev",
        "tools": EVERYTHING,
        "paths": {"shared": "write"},
        "sandbox": {"mode": mode},
    }
    calls = [
        call("process", command=sleep, wait=0),
        call("exec", command=f"echo line >> shared/log.txt; {sleep}"),
    ]
    model.answer = lambda asked: "done" if asked.results else calls
    await site.configure([agent]).spawn()
    await site.api.post("/chat", text="go")
    await until(lambda: len(sleepers(sleep)) == 2)
    descendants = psutil.Process(site.process.pid).children(recursive=True)
    await site.kill()
    await until(lambda: not sleepers(sleep))
    await until(lambda: not any(map(is_alive, descendants)))

    await site.start()
    await until(lambda: model.asked[-1].results)
    assert model.asked[-1].results[1].startswith("Interrupted")
    assert log.read_text() == "line\n"


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("sandbox", [{}, {"network": True}, {"mode": "off"}])
async def test_an_agent_reaches_its_own_server_and_no_other(site, model, sandbox):
    port = free_port()
    await start(site, {"id": "pm", "tools": EVERYTHING}, sandbox=sandbox)
    await one(site, "write", path="index.html", content="the page")
    started = await one(
        site, "process", command=f"python3 -m http.server -b 127.0.0.1 {port}", wait=0
    )
    context, name = await last_context(site), started.split()[0]
    reader, writer = await until(lambda: shell.open_port(context, port))
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    assert (await reader.read()).endswith(b"the page")
    writer.close()
    assert passed(await sh(site, reach(port)))
    assert await shell.open_port(context, int(model.url.rpartition(":")[2])) is None
    assert not passed(await sh(site, reach(port), agent="pm"))
    assert "no process" in await one(site, "process", action="kill", id=name, chat="other")
    if not sandbox:
        assert not passed(await sh(site, reach(port), chat="other"))
    assert "[ended: killed]" in await one(site, "process", action="kill", id=name)
    assert await shell.open_port(context, port) is None


async def test_a_process_takes_input_and_ends_with_the_gateway(site, sleep):
    await start(site)
    name = (await one(site, "process", command="read x; echo got $x", wait=0)).split()[0]
    result = await one(site, "process", action="write", id=name, input="this\n", wait=60)
    assert result == f"{name} [exit code 0]\ngot this"
    started = await use(site, *[call("process", command=sleep, wait=0)] * 9)
    assert sum("Kill one first" in each for each in started) == 1
    assert (await one(site, "process", action="list")).count("[running]") == 8
    await site.stop()
    await until(lambda: not sleepers(sleep))


async def test_commands_bind_exec_and_process_but_not_a_check(site):
    await start(site, commands=["echo *"])
    for tool in ("exec", "process"):
        assert "Nothing was run" in await one(site, tool, command="echo a; touch b")
    context = await last_context(site)
    assert [shell.may_run(context.agent, each) for each in ("echo a", "ls")] == [True, False]
    assert await shell.run_command(context, "ls b 2>/dev/null") == shell.CommandResult(2, "")


async def test_a_stages_owner_writes_in_its_project_but_not_the_board(site):
    board = site.write("projects/login/STATUS.yaml", "stages: {}")
    site.write("projects/other/plan.md", "theirs")
    await start(site)
    await sh(site, "true")
    context = await last_context(site)
    context.task.origin = replace(context.task.origin, project="project:login")
    commands = (
        "echo x > projects/login/prd.md; cat projects/login/STATUS.yaml",
        "echo x > projects/login/STATUS.yaml",
        "rm projects/login/STATUS.yaml",
        "cat projects/other/plan.md",
    )
    ran = await asyncio.gather(*(shell.run_command(context, each) for each in commands))
    assert [each.code for each in ran] == [0, 1, 1, 1]

    async def board_writer(_, project, text):
        return f"{project} <- {text}"

    tools = FileAndShellTools(site.gateway.store, lambda _: board_writer)
    write = (await Toolbox(tools.toolsets(site.gateway.team.crew)).offer(context)).tools["write"]
    assert await write.run(context, {"path": str(board), "content": "new"}) == "login <- new"
    assert board.read_text() == "stages: {}"
    assert (board.parent / "prd.md").exists()


async def test_a_command_cannot_take_more_memory_than_its_limit(site):
    await start(site, sandbox={"memory_mb": 32})
    assert "MemoryError" in await sh(site, "python3 -c 'bytearray(64 << 20)'")
    filling = "; ".join(f"head -c 9M /dev/zero > {path}" for path in ("/tmp/a", "/dev/shm/a"))
    result = await sh(site, f"{filling}; touch /dev/a; cat /proc/self/oom_score_adj")
    assert result.count("No space left") == 2
    assert result.endswith("Read-only file system\n1000\n[exit code 0]")


@MODES
async def test_a_commands_processes_share_its_memory_limit(site, mode):
    await start(site, sandbox={"mode": mode, "memory_mb": 48})
    holder = "python3 -c 'import time; held = b\"x\" * (20 << 20); time.sleep(600)' & "
    assert "used over 48 MB of memory" in await sh(site, f"{holder * 3} wait")


@MODES
async def test_a_command_cannot_start_more_processes_than_its_limit(site, sleep, mode):
    await start(site, sandbox={"mode": mode, "processes": 16})
    assert "over 16 processes" in await sh(site, f"{sleep} & " * 20 + "wait")
    await until(lambda: not sleepers(sleep))


@MODES
async def test_a_command_has_low_priority_from_its_start(site, monkeypatch, mode):
    set_priority = os.setpriority

    def late(*arguments):
        time.sleep(0.2)  # as on a busy machine
        set_priority(*arguments)

    await start(site, sandbox={"mode": mode})
    monkeypatch.setattr("os.setpriority", late)
    assert await sh(site, "nice") == f"{min(19, os.nice(0) + 10)}\n[exit code 0]"


async def test_a_command_cannot_fill_the_disk(site, monkeypatch, sleep):
    disk = SimpleNamespace(free=KEPT_FREE + (16 << 20), total=100 << 30)
    await start(site)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    assert await sh(site, "{ head -c 20M /dev/zero > big; } 2>/dev/null; du -m big") in (
        f"{megabytes}\tbig\n[exit code 0]" for megabytes in (16, 17)
    )
    running = asyncio.create_task(sh(site, sleep))
    await until(lambda: sleepers(sleep))
    disk.free = 0
    assert "the disk is nearly full" in await running
    assert "disk is nearly full" in await sh(site, "head -c 1 big > more")
    assert passed(await sh(site, "rm big"))


async def test_calls_in_one_response_see_the_files_of_those_before_them(site):
    await start(site)
    results = await use(
        site,
        call("write", path="a.sh", content="sleep 0.1; echo one > out"),
        call("edit", path="a.sh", old_text="one", new_text="two"),
        call("read", path="a.sh"),
        call("exec", command="sh a.sh"),
        call("read", path="out"),
    )
    assert results[2:] == ["sleep 0.1; echo two > out", "[exit code 0]", "two\n"]


async def test_commands_in_one_response_run_together(site):
    await start(site)
    meeting = "touch {}; until [ -e {} ]; do sleep 0.01; done"
    calls = (call("exec", command=meeting.format(*names)) for names in ("ab", "ba"))
    assert all(map(passed, await use(site, *calls)))


async def test_confirming_write_covers_patches_and_holds_the_calls_behind_them(site, model):
    await start(site, confirm=["write"])
    await use(
        site, call("apply_patch", input="*** Add File: a\n+new"), call("exec", command="cat a")
    )
    assert not site.rows("SELECT 1 FROM journal WHERE kind = 'started'")
    await site.chat("/approve")
    await until(lambda: model.asked[-1].results)
    assert model.asked[-1].results == ["Wrote a", "new\n[exit code 0]"]


async def test_an_argument_that_would_have_changed_the_effect_is_not_ignored(site):
    await start(site)
    await one(site, "write", path="log", content="kept")
    assert "not append" in await one(site, "write", path="log", content="more", append=True)
    assert "not workdir" in await sh(site, "rm log", workdir="elsewhere")
    assert await one(site, "read", path="log", limit=10) == "kept"


async def test_a_file_name_that_is_not_utf_8_does_not_fail_the_next_model_call(site):
    await start(site)
    await sh(site, "touch $'a\\xff'")
    assert await one(site, "read", path=".") == "a?"
    assert not site.rows("SELECT error FROM calls WHERE error IS NOT NULL")
