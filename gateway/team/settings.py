"""The settings of this process, from `CREWGATE_*` in the environment or `.env`."""

from pathlib import Path
from typing import Literal
from urllib.parse import quote

from pydantic import BaseModel, Field, SecretStr, ValidationError

from crewgate.errors import InputError
from gateway.team.folder import Folder

Role = Literal["all", "ingress", "worker"]


def sqlite_url(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"


class ProcessSettings(BaseModel):
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65535)
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None

    @classmethod
    def of(cls, folder: Folder) -> "ProcessSettings":
        variables = folder.variables()
        given = {name: variables.get(f"CREWGATE_{name.upper()}") for name in cls.model_fields}
        try:
            return cls.model_validate({name: value for name, value in given.items() if value})
        except ValidationError as error:
            faults = (f"CREWGATE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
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

    def database(self, folder: Folder) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return sqlite_url(folder.database_file)
