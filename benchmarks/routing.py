"""What it costs to find the mentions, the command and the binding of a message, short or huge."""

from benchmarks.harness import median_ms, report, run
from gateway.app import all_commands
from gateway.core.chat_commands import parse_command
from routing.bindings import Place
from routing.config import Binding, Match
from routing.mentions import NameIndex
from routing.router import MessageContext, Router

COMMANDS = all_commands()

AGENTS = {"lead": "lead", "pm": "pm", "组长": "lead"} | {f"agent{n}": "pm" for n in range(500)}
PLACE = Place("telegram", "main", "group", ("-100777",), senders=("501",))
LOG = '12:00:01 INFO [worker-3] GET /api/users?id=7 "ok" from ann@example.com in 3 ms\n'
PROSE = "Some **bold** words, `code` and a [link](https://example.com).\n\n- one\n- two\n\n"


def filled(piece, size=100_000):
    return piece * (size // len(piece))


MESSAGES = {
    "a short mention": ("@PM please look at this", 0.1),
    "a 100 KB log with no mention": (filled(LOG), 20),
    "a mention, then a 100 KB log": (f"@PM why?\n```\n{filled(LOG)}```", 20),
    "a mention, then a 1 MB log": (f"@PM why?\n```\n{filled(LOG, 1_000_000)}```", 200),
    "100 KB of Markdown, then a mention": (filled(PROSE) + "@PM", 50),
    "100 KB of Chinese, then a mention": (filled("请看一下这段话，") + "＠组长", 50),
    "100 KB of mentions": (filled("@PM "), 100),
    "100 KB of @": (filled("@") + " @PM", 100),
    "100 KB of brackets and stars": (filled("[*`![_") + " @PM", 50),
    "100 KB of short lines": ("`a`" + filled("\n- a") + " @PM", 100),
    "100 KB of spaces after a command": ("/stop" + filled(" ") + "x", 20),
}


def router(matches=()):
    bindings = [Binding(agent="pm", match=match) for match in matches]
    return Router(bindings, "lead", NameIndex(AGENTS), {"lead": ["pm"], "pm": []}, {})


async def time_routing(what, rules, text, most):
    async def route():
        parse_command(text, COMMANDS)
        rules.decide(PLACE, text, MessageContext())

    report(what, await median_ms(route, 100 if len(text) < 1000 else 3), "ms", at_most=most)


async def main():
    for name, (text, most) in MESSAGES.items():
        await time_routing(f"route {name}", router(), text, most)
    words = router(Match(contains=f"topic{n}") for n in range(10_000))
    await time_routing("10,000 keyword bindings: a short message", words, "hello there", 0.1)
    await time_routing("10,000 keyword bindings: a mention", words, "@PM hello there", 0.1)
    await time_routing("10,000 keyword bindings: a 100 KB log", words, filled(LOG), 200)


if __name__ == "__main__":
    run(main)
