"""The vocabulary that every package shares, and the Python client, which loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crewgate.client import AgentPool, Answer, RunFailed, SharedMemory

__all__ = ["AgentPool", "Answer", "RunFailed", "SharedMemory"]

__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'crewgate' has no attribute '{name}'")
    return getattr(import_module("crewgate.client"), name)
