"""Verifies and decrypts what Feishu posts to us."""

import hashlib
from typing import Any

from channels.feishu import Settings
from channels.feishu.sdk import lark_module
from channels.protocol import Refused, Webhook
from channels.webhooks import json_object, same

HANDSHAKE = "url_verification"

_Cipher = lark_module("core.utils.decryptor").AESCipher


def open_envelope(settings: Settings, request: Webhook) -> dict[str, Any]:
    """Each secret that the account has is checked; its settings require at least one."""
    if settings.mode != "webhook":
        raise Refused(404, "this account uses the long connection; see `mode`")
    envelope = json_object(request.body)
    if settings.encrypt_key:
        envelope = _verify_and_decrypt(envelope, request, settings.encrypt_key.get_secret_value())
    elif "encrypt" in envelope:
        raise Refused(401, "the body is encrypted; give this account the app's `encrypt_key`")
    header, expected = envelope.get("header"), settings.verification_token
    token = (header if isinstance(header, dict) else envelope).get("token")
    if token is None and settings.encrypt_key and envelope.get("type") != HANDSHAKE:
        return envelope  # the signature is valid, which is all that Feishu's SDK checks
    if expected and not same(str(token or ""), expected.get_secret_value()):
        raise _auth_error()
    return envelope


def _auth_error() -> Refused:
    """The same error for every cause, so that a forger cannot tell whether a body decrypted."""
    return Refused(401, "the signature or the verification token is wrong")


def _verify_and_decrypt(body: dict[str, Any], request: Webhook, key: str) -> dict[str, Any]:
    signed, envelope = _is_signed(request, key), body
    if "encrypt" in body:
        try:
            envelope = json_object(_Cipher(key).decrypt_str(body["encrypt"]))
        except (ValueError, TypeError, Refused):
            raise (Refused(400, "the body does not decrypt") if signed else _auth_error()) from None
    if not signed and envelope.get("type") != HANDSHAKE:  # which Feishu does not sign
        raise _auth_error()
    return envelope


def _is_signed(request: Webhook, key: str) -> bool:
    stamp = request.headers.get("x-lark-request-timestamp", "")
    nonce = request.headers.get("x-lark-request-nonce", "")
    expected = hashlib.sha256((stamp + nonce + key).encode() + request.body).hexdigest()
    return same(request.headers.get("x-lark-signature", ""), expected)
