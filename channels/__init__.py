"""One small package per platform. Adapters translate; the gateway dedupes, admits and retries."""

from functools import lru_cache
from importlib.metadata import entry_points
from pkgutil import iter_modules, resolve_name

from channels.protocol import Account
from crewgate.message import INTERNAL, LOCAL, ChannelTraits

ENTRY_POINTS = "crewgate.channels"


def channel_names() -> list[str]:
    return _built_in() + [entry.name for entry in entry_points(group=ENTRY_POINTS)]


def account_class(channel: str) -> type[Account] | None:
    """The settings of a channel's accounts: `Settings` in its package, or an entry point."""
    if channel in _built_in():
        settings: type[Account] = resolve_name(f"{__name__}.{channel}:Settings")
        return settings
    return next((entry.load() for entry in entry_points(group=ENTRY_POINTS, name=channel)), None)


@lru_cache
def traits_of(channel: str) -> ChannelTraits:
    settings = None if channel in (LOCAL, INTERNAL) else account_class(channel)
    return (settings or Account).traits


def _built_in() -> list[str]:
    return [each.name for each in iter_modules(__path__) if each.ispkg and each.name != "forges"]
