"""The outside world of the released team: the same for the release and for today's code."""

import hashlib
import itertools
import json
import re
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from tests.simulators.feishu import FakeFeishu
from tests.simulators.github import REPOSITORY, FakeGitHub
from tests.simulators.model import FakeModel, call
from tests.simulators.platform import Posted
from tests.simulators.telegram import FakeTelegram

FIXTURE = Path(__file__).with_name("released")
ANN, BOB, EVE = FakeTelegram.ANN, FakeTelegram.BOB, FakeTelegram.EVE
STRANGER, ROUTED, READER, SENDER, FILED, BLOCKER = map(str, range(601, 607))
ALLOWED, BUILDS, BOARD, STREAMED, DOUBTFUL, MOVED = (f"-100{n}" for n in range(1, 7))
PICTURE = b"\x89PNG\r\n\x1a\n a picture"
LONG_REPLY = "\n\n".join(f"part {n} " + "word " * 600 for n in (1, 2))


def use(tool, **arguments):
    """A line of a message, which has the model call a tool."""
    return f"USE {tool} {json.dumps(arguments)}\n"


def last_said(asked):
    """The last message of the user's, and the tool results since."""
    at = max(n for n, each in enumerate(asked.messages) if each["role"] == "user")
    content = asked.messages[at]["content"]
    if not isinstance(content, str):
        content = "\n".join(part.get("text", "") for part in content)
    content = re.sub(
        r"\A\[(Today is |\w{3} \d{4}-|\d\d:).*\]\n(\[Saved notes.*\n(- memory://.*\n)+)?\s*",
        "",
        content,
    )
    return content, [each["content"] for each in asked.messages[at:] if each["role"] == "tool"]


def reply(asked):
    """Makes the calls that the message lists, one by one, and then repeats what it has learnt."""
    text, results = last_said(asked)
    if left := re.findall(r"USE (\w+) (\{.*\})", text)[len(results) :]:
        return call(left[0][0], **json.loads(left[0][1]))
    if asked.agent == "router":
        return "writer"
    if "as JSON" in text:
        return '{"count": 3}'
    if "at length" in text:
        return LONG_REPLY
    if text.endswith("write a book"):
        return "chapter " * 600 + "the middle of the book " + "chapter " * 600
    if results:
        return f"{asked.agent} got: {' | '.join(results)}"
    if asked.agent == "ci":
        return "Restore the check."
    if text.endswith("hand over"):
        return "@writer HOLD the handed work"
    words = (word for word in text.split() if word != "@writer")  # or it hands over again
    return f"{asked.agent} heard: {' '.join(words)[-300:]}"


def ci_run(number, branch, conclusion="failure"):
    run = {"id": number, "name": "Test", "workflow_id": 1, "head_branch": branch}
    run |= {"conclusion": conclusion, "head_sha": hashlib.sha1(branch.encode()).hexdigest()}
    run |= {"html_url": f"https://example.com/runs/{number}", "status": "completed"}
    return {"action": "completed", "workflow_run": run, "repository": {"full_name": REPOSITORY}}


class Telegram(FakeTelegram):
    """Keeps its messages and files from the release's time to the test's."""

    def saved(self):
        files = {name: data.hex() for name, data in self._files.items()}
        posted = [asdict(post) for post in self.posted if not post.files]
        return {"posted": posted, "files": files, "messages": self._messages, "moved": self.moved}

    def load(self, saved):
        self.posted = [Posted(**post) for post in saved["posted"]]
        self._files = {name: bytes.fromhex(data) for name, data in saved["files"].items()}
        self._messages, self.moved = saved["messages"], saved["moved"]
        self._ids = itertools.count(10_000)


class Feishu(FakeFeishu):
    """Keeps its messages and reactions likewise."""

    def saved(self):
        return {"messages": self.messages, "reactions": self.reactions}

    def load(self, saved):
        self.messages, self.reactions = saved["messages"], saved["reactions"]
        self._numbers = itertools.count(10_000)


@dataclass
class World:
    model: FakeModel
    telegram: Telegram
    feishu: Feishu
    github: FakeGitHub

    @property
    def variables(self):
        """The team's file takes the simulators' addresses from the environment."""
        return {f"{name.upper()}_URL": server.url for name, server in vars(self).items()}


@asynccontextmanager
async def simulated():
    async with FakeModel() as model, Telegram() as tg, Feishu() as feishu, FakeGitHub() as github:
        model.answer = reply
        tg.account("main"), tg.account("live"), feishu.account()
        groups = (ALLOWED, BUILDS, BOARD, DOUBTFUL, MOVED, tg.BASIC_GROUP)
        tg.removed = {("live", group) for group in groups} | {("main", STREAMED)}
        yield World(model, tg, feishu, github)
