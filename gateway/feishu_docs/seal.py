"""Encrypts people's tokens, with a key that no backup holds."""

from cryptography.fernet import Fernet, InvalidToken

from gateway.feishu_docs.records import GRANTS, Grant
from gateway.team.folder import CONSENT_KEY, Folder
from store.sql import Tx


class Seal:
    def __init__(self, folder: Folder) -> None:
        self._cipher = Fernet(folder.secret(CONSENT_KEY) + "=")

    def close(self, secret: str) -> str:
        return self._cipher.encrypt(secret.encode()).decode()

    def open(self, sealed: str) -> str:
        """Empty after a restore, which leaves no key."""
        try:
            return self._cipher.decrypt(sealed).decode()
        except InvalidToken:
            return ""

    def usable_grant(self, tx: Tx, key: str) -> Grant | None:
        grant = GRANTS.get(tx, key)
        return grant if grant and tx.steady < grant.lapses and self.open(grant.access) else None
