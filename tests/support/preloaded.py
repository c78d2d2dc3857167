"""What the process that `forks.py` forks from imports, once."""

import gc
import pkgutil
from importlib import import_module

_LIBRARIES = [
    "alembic.command",
    "alembic.config",
    "genai_prices.data",
    "httpcore",
    "openai.resources.chat",
    "psycopg",
    "pydantic_ai.models.openai",
    "pytest",
    "redis.asyncio",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "uvloop",
]
_OURS = [
    "agents.models.completions",
    "channels.feishu.channel",
    "orchestration.turns",
    "channels.telegram.channel",
    "tests.support.forks",
]

gc.disable()
for name in _LIBRARIES + _OURS:
    import_module(name)
for module in pkgutil.walk_packages(import_module("gateway").__path__, "gateway."):
    if not module.name.endswith("__main__"):
        import_module(module.name)
gc.freeze()
gc.enable()
