"""The people and groups that were admitted while the gateway ran, and the open pairing codes."""

from dataclasses import dataclass

from store.keyed_table import KeyedTable


@dataclass(frozen=True)
class AdmittedPerson:
    channel: str
    sender: str
    role: str  # "admin" or "member"
    name: str | None = None  # on their platform, when they were admitted


@dataclass(frozen=True)
class AdmittedGroup:
    channel: str
    chat: str


@dataclass(frozen=True)
class Pairing:
    channel: str
    sender: str
    code: str
    account: str
    chat: str
    name: str
    asked_at: float
    told_at: float


people = KeyedTable("admitted_people", AdmittedPerson, key_length=2)
groups = KeyedTable("admitted_groups", AdmittedGroup, key_length=2)
pairings = KeyedTable("pairings", Pairing, key_length=2)
