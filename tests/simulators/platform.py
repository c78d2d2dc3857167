"""What every chat platform's simulator offers to tests, so that one test can run on them all."""

from dataclasses import dataclass, field

from tests.support.wire import LocalServer, until


@dataclass
class Posted:
    """A bot's message as people see it now: edits change it in place."""

    id: str
    bot: str
    chat: str
    text: str  # with the speaker's label
    thread: str = ""
    reply_to: str = ""
    mentions: list = field(default_factory=list)  # whoever is notified: ids, or "all"
    buttons: dict = field(default_factory=dict)  # by label
    files: list = field(default_factory=list)  # names and bytes
    edits: int = 0
    raw: dict = field(default_factory=dict)


class Platform(LocalServer):
    channel: str
    GROUP: str  # a group that every bot is in, unless a test says otherwise
    ANN: str  # three people's ids, as `people` and `allow_from` take them
    BOB: str
    EVE: str
    OTHER_BOT: str  # somebody else's bot, as a `user` of `say`
    THREAD = ""  # a thread of GROUP that `say` takes and `Posted.thread` gives back
    TITLE = "Product"  # of each group
    SENDS_ONCE = False  # whether a key keeps a repeated send from showing twice

    def __init__(self):
        super().__init__()
        self.posted = []
        self.attempts = 0  # at sending a message, refused ones included
        self.faults = []  # see `next_fault`
        self.revoked = set()  # bots whose credentials and tokens are refused
        self.drops_events = False  # on Slack and Discord: `say` reaches only the chat's history
        self.history_is_down = False
        self.history_is_limited = False  # every second page meets the rate limit
        self.removed = set()  # (bot, chat)

    def next_fault(self):
        """Call at each attempt to send, and act out the answer in the platform's own way.

        "rate_limit": refuse, asking for a pause of a second at most. "outage": answer 503.
        "lost_answer": post the message, then cut the connection. None: behave.
        """
        self.attempts += 1
        return self.faults.pop(0) if self.faults else None

    def account(self, bot="main", **settings):
        """Register a bot and return its settings for crewgate.yaml."""
        raise NotImplementedError

    def direct_chat(self, user, bot="main"):
        raise NotImplementedError

    async def say(self, text, *, user=None, chat=None, bot="main", at=(), reply_to=None, thread=""):
        """`user` (Ann) writes in `chat` (their direct chat with `bot`), natively mentioning the bots
        in `at` first. Returns the message's id once each bot that gets it has acknowledged it."""
        raise NotImplementedError

    async def press(self, post, label, *, user=None):
        """Returns once the press is acknowledged."""
        raise NotImplementedError

    async def leave(self, user, chat):
        """`user` leaves a group. Returns once its bots have acknowledged that."""
        raise NotImplementedError

    async def redeliver(self):
        """Deliver the last message of `say` again. Returns once it is acknowledged."""
        raise NotImplementedError

    async def echo(self, post):
        """Deliver a bot's own post to the bots in its chat. Returns once it is acknowledged."""
        raise NotImplementedError

    async def disconnect(self):
        """Cut every socket or poll that a bot is listening on. The next `say` waits for it."""
        raise NotImplementedError

    def posts(self, chat=None):
        return [post for post in self.posted if chat in (None, post.chat)]

    def texts(self, chat=None):
        return [post.text for post in self.posts(chat)]

    async def wait_for(self, text, chat=None):
        return await until(lambda: next((p for p in self.posts(chat) if text in p.text), None))
