"""Feishu traffic with hand-offs through a cluster whose parts are killed, frozen and emptied."""

import asyncio
import random
import re
from collections import Counter
from dataclasses import dataclass

from store.leases import LEASE_SECONDS
from tests.support.wire import until

TEAM = [{"id": "lead", "name": "Lead", "talks_to": "dev"}, {"id": "dev", "name": "Dev"}]
ROLES = ("ingress", "ingress", "worker", "worker", "worker")
SAID = re.compile(r"(answer|build|built|done) m(\d+)")


def posts_for(number):
    """Every third message is handed from Lead to Dev and back."""
    return ("answer",) if number % 3 else ("build", "built", "done")


@dataclass
class Verdict:
    lost: int
    repeated: int
    out_of_order: int
    unexpected: list


class Trial:
    def __init__(self, cluster, feishu, postgres, redis, seed, chats):
        self.cluster, self.feishu, self.postgres, self.redis = cluster, feishu, postgres, redis
        self.random, self.chats = random.Random(seed), [f"oc_chat{n}" for n in range(chats)]
        self.sent, self.answers = 0, 0
        self._healing = {}

    async def run(self, messages, faults, say=lambda _: None):
        """`faults` are names of methods, with a node's index where they take one."""
        self.cluster.site.model.answer = self._answer
        account = self.feishu.account(groups="*", monthly_calls=10**9)
        self.cluster.site.configure(TEAM, channels={"feishu": {"main": account}})
        await self.cluster.spawn(*ROLES)
        await until(lambda: len(self.feishu.apps["main"].sockets) == 2)
        self.random.shuffle(faults := list(faults))
        for done, (name, *nodes) in enumerate(faults):
            await asyncio.gather(*(self._healing.pop(n) for n in nodes if n in self._healing))
            count, before = (messages - self.sent) // (len(faults) - done), self.answers
            traffic = asyncio.create_task(self._send(count))
            under_way = before + self.random.randint(1, count // 3)
            await until(lambda: self.answers >= under_way, 300)  # noqa: B023
            say(f"{name} {' '.join(self.cluster.nodes[n].name for n in nodes)}")
            await getattr(self, name)(*nodes)
            await traffic
        await asyncio.gather(*self._healing.values())
        await self.cluster.settled(900)
        return self._verdict()

    async def kill(self, index):
        await (node := self.cluster.nodes[index]).kill()
        self._healing[index] = asyncio.create_task(node.spawn())

    async def freeze(self, index):
        async def thaw():
            await asyncio.sleep(LEASE_SECONDS + 3)  # its claims have gone to others by then
            node.resume()

        (node := self.cluster.nodes[index]).pause()
        self._healing[index] = asyncio.create_task(thaw())

    async def flush_redis(self):
        self.redis.client.flushall()

    async def restart_redis(self):
        await self._restart(self.redis)

    async def restart_postgres(self):
        await self._restart(self.postgres)

    async def _restart(self, server):
        await asyncio.to_thread(server.stop)
        await asyncio.sleep(self.random.uniform(0.5, 2))
        await asyncio.to_thread(server.start)

    async def _answer(self, asked):
        self.answers += 1
        number = int(re.findall(r"\bm(\d+)", asked.last)[-1])
        await asyncio.sleep(number % 7 / 20)
        if asked.agent == "dev":
            return f"built m{number}"
        if "[Answers to what you asked]" in asked.last:
            return f"done m{number}"
        return f"answer m{number}" if number % 3 else f"@Dev build m{number}"

    async def _send(self, count):
        numbers = range(self.sent, self.sent + count)
        self.sent += count

        async def write_in(place, chat):
            for number in (n for n in numbers if n % len(self.chats) == place):
                # Each is from another person, since one person's messages would join one turn.
                user = f"on_person{number // len(self.chats)}"
                content = {"text": f"@_user_1 @Lead m{number}"}
                _, [copy] = self.feishu.copies("text", content, user=user, chat=chat, at=["main"])
                for _ in range(2 if number % 11 == 0 else 1):
                    await self._deliver(*copy)

        await asyncio.gather(*(write_in(*pair) for pair in enumerate(self.chats)))

    async def _deliver(self, app, event):
        """To either ingress node, as Feishu does, until it is acknowledged."""
        while True:
            self.random.shuffle(app.sockets)
            if await self.feishu.pusher.attempt(app, event) is not None:
                return
            await asyncio.sleep(0.2)

    def _verdict(self):
        seen, unexpected, disorder = Counter(), [], 0
        last_begun = dict.fromkeys(self.chats, -1)
        for post in self.feishu.posted:
            if not (found := SAID.search(post.text)):
                unexpected.append(post.text)
                continue
            word, number = found[1], int(found[2])
            step = posts_for(number).index(word)
            disorder += post.chat != self.chats[number % len(self.chats)]
            if step:
                disorder += not seen[posts_for(number)[step - 1], number]
            else:
                disorder += number < last_begun[post.chat]
                last_begun[post.chat] = number
            seen[word, number] += 1
        wanted = Counter((word, n) for n in range(self.sent) for word in posts_for(n))
        return Verdict((wanted - seen).total(), (seen - wanted).total(), disorder, unexpected)
