"""Carries the store's signals between nodes through Redis.

A row that has become ready goes into its queue's stream, where one worker gets it; every other
signal is published to all. Redis holds only these hints, so losing it costs time and nothing else.
"""

import asyncio
import json
import secrets
from contextlib import suppress
from typing import Any

import structlog

from crewgate.errors import CrewgateError, InputError
from store import kv
from store.engine import Store
from store.lanes import Ready
from store.signals import MISSED, TOPICS, Signal, Topic
from store.sql import Tx

log = structlog.get_logger()

_GROUP = "workers"
_LONGEST_STREAM = 100_000  # the backlog lives in the database
_TIMEOUT = 3.0
_RETRY_SECONDS = 0.5


def open_relay(url: str, store: Store, node: str) -> "Relay":
    try:
        from redis.asyncio import Redis, RedisError
    except ImportError:
        raise CrewgateError("Redis needs crewgate's `cluster` extra. Install it.") from None
    try:
        redis = Redis.from_url(
            url,
            protocol=2,
            decode_responses=True,
            socket_timeout=_TIMEOUT,
            socket_connect_timeout=_TIMEOUT,
        )
    except ValueError:
        raise InputError("CREWGATE_REDIS_URL: write it as redis://host:6379/0.") from None
    return Relay(redis, (RedisError, OSError), store, node)


def _cluster_id(tx: Tx) -> str:
    tx.lock("cluster id")
    cluster = kv.Namespace("cluster", str)
    if (known := cluster.get(tx, "id")) is None:
        cluster.put(tx, "id", known := secrets.token_hex(6))
    return known


class Relay:
    def __init__(
        self, redis: Any, faults: tuple[type[Exception], ...], store: Store, node: str
    ) -> None:
        self.up = True
        self._redis, self._faults, self._store, self._node = redis, faults, store, node
        self._name = ""  # of the channel, and the start of each stream's
        self._unsent: dict[Signal, None] = {}
        self._has_unsent = asyncio.Event()
        store.own_listeners.append(self._on_signal)

    async def join(self) -> None:
        """Keys are named after the database, so that several teams can share one Redis."""
        self._name = f"crewgate:{await self._store.run(_cluster_id)}"

    async def close(self) -> None:
        await self._send()
        await self._redis.aclose()

    async def take(self, queue: Topic[Ready], most: int, seconds: float) -> list[Ready] | None:
        """Wait for the queue's next rows. None if Redis is away."""
        stream, block = f"{self._name}:{queue.name}", max(1, round(1000 * seconds))
        try:
            # Unacknowledged entries need no list, since the claim in the database is the record.
            answer = await self._redis.xreadgroup(
                _GROUP, "worker", {stream: ">"}, count=most, block=block, noack=True
            )
        except self._faults as error:
            if str(error).startswith("NOGROUP"):  # new, or flushed
                with suppress(*self._faults):
                    await self._redis.xgroup_create(stream, _GROUP, id="0", mkstream=True)
                    return []
            return None
        return [
            Ready(*json.loads(fields["ready"]))
            for _, entries in answer or ()
            for _, fields in entries
            if "ready" in fields  # any other row is found in the database
        ]

    def _on_signal(self, signal: Signal) -> None:
        self._unsent[signal] = None
        self._has_unsent.set()

    async def keep_sending(self) -> None:
        while True:
            await self._has_unsent.wait()
            self._has_unsent.clear()
            if not await self._send():
                self._on_signal((MISSED, None))  # nodes that never lost Redis must look again too
                await asyncio.sleep(_RETRY_SECONDS)

    async def _send(self) -> bool:
        signals, self._unsent, for_all = self._unsent, {}, []
        pipeline = self._redis.pipeline(transaction=False)
        for topic, key in signals:
            if isinstance(key, Ready):
                stream = f"{self._name}:{topic.name}"
                pipeline.xadd(stream, {"ready": json.dumps(key)}, maxlen=_LONGEST_STREAM)
            else:
                for_all.append((topic.name, key))
        if for_all:
            pipeline.publish(self._name, json.dumps([self._node, for_all]))
        try:
            await pipeline.execute()
        except self._faults:
            return False
        return True

    async def keep_listening(self) -> None:
        while True:
            try:
                async with self._redis.pubsub() as channel:
                    await channel.subscribe(self._name)
                    await self._listen(channel)
            except self._faults as error:
                if self.up:
                    log.warning("Redis is away", reason=str(error))
                self.up = False
            self._store.hear((MISSED, None))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _listen(self, channel: Any) -> None:
        pinged = False
        while True:
            if (message := await channel.get_message(timeout=_TIMEOUT)) is None:
                if pinged:
                    raise TimeoutError("no answer to a ping")
                await channel.ping()
            elif message["type"] == "subscribe":
                if not self.up:
                    log.info("Redis is back")
                self.up = True
                self._store.hear((MISSED, None))
            elif message["type"] == "message":
                sender, signals = json.loads(message["data"])
                for name, key in signals if sender != self._node else ():
                    with suppress(KeyError, ValueError):  # a node of another version sent it
                        self._store.hear((TOPICS[name], TOPICS[name].parse_key(key)))
            pinged = message is None
