"""The settings of this process, from `CREWGATE_*` in the environment or `.env`."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from crewgate.errors import InputError
from crewgate.faults import plain_fault
from crewgate.schema import Url
from crewgate.variables import read_env_file
from gateway.team.folder import Folder

Role = Literal["all", "ingress", "worker"]


def sqlite_url(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"


class ProcessSettings(BaseSettings):
    model_config = SettingsConfigDict(
        alias_generator=lambda name: f"CREWGATE_{name.upper()}",
        case_sensitive=True,
        env_ignore_empty=True,
    )

    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65535)
    public_url: Url | None = None
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """The environment wins over the arguments, which are the lines of `.env`."""
        return sources["env_settings"], sources["init_settings"]

    @classmethod
    def of(cls, folder: Folder) -> "ProcessSettings":
        """`.env` goes through our own reader, which knows curly quotes and names a bad line."""
        saved: dict[str, Any] = read_env_file(folder.path)
        names = [field.alias or name for name, field in cls.model_fields.items()]
        try:
            return cls(**{name: saved[name] for name in names if saved.get(name)})
        except ValidationError as error:
            faults = (f"{fault['loc'][0]}: {plain_fault(fault)}" for fault in error.errors())
            raise InputError("\n".join(faults)) from None

    @property
    def uses_postgres(self) -> bool:
        url = self.database_url.get_secret_value() if self.database_url else "sqlite"
        return not url.startswith("sqlite")

    def require_cluster_for(self, role: Role) -> None:
        if self.redis_url and not self.uses_postgres:
            raise InputError("CREWGATE_REDIS_URL needs a PostgreSQL in CREWGATE_DATABASE_URL.")
        if role != "all" and not self.redis_url:
            raise InputError(f"--role {role} needs CREWGATE_DATABASE_URL and CREWGATE_REDIS_URL.")

    def address_for_links(self, folder: Folder) -> str:
        """Where people reach the console."""
        if self.public_url:
            return self.public_url.rstrip("/")
        with suppress(OSError):
            return folder.url_file.read_text()
        return f"http://{self.host}:{self.port}"

    def database(self, folder: Folder) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return sqlite_url(folder.database_file)
