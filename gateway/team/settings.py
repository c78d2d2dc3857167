"""The settings of this process, from `CREWGATE_*` in the environment or `.env`."""

from typing import Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from crewgate.errors import InputError
from gateway.team.folder import Folder

Role = Literal["all", "ingress", "worker"]


class ProcessSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CREWGATE_", env_file_encoding="utf-8-sig", env_ignore_empty=True, extra="ignore"
    )

    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65535)
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None

    @classmethod
    def of(cls, folder: Folder) -> "ProcessSettings":
        try:
            return cls(_env_file=folder.env_file)
        except ValidationError as error:
            faults = (f"CREWGATE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
            raise InputError("\n".join(faults)) from None

    def require_cluster_for(self, role: Role) -> None:
        url = self.database_url.get_secret_value() if self.database_url else "sqlite"
        if self.redis_url and url.startswith("sqlite"):
            raise InputError("CREWGATE_REDIS_URL needs a PostgreSQL in CREWGATE_DATABASE_URL.")
        if role != "all" and not self.redis_url:
            raise InputError(f"--role {role} needs CREWGATE_DATABASE_URL and CREWGATE_REDIS_URL.")

    def database(self, folder: Folder) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{folder.database_file}"
