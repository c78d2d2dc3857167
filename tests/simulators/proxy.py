"""A proxy that speaks SOCKS5 and HTTP on one port, and reaches only the servers it was given."""

import asyncio
import base64
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

USER, PASSWORD = "ann", "p@ss/hunter2"


class FakeProxy:
    """On port 443 it also plays the far end's TLS, with the certificate in `authority`."""

    def __init__(self, folder):
        self.authority = folder / "authority.pem"
        self.ports = {}  # of loopback servers, by made-up host
        self.asked = []  # hosts, in order
        self.greeted = []  # the names that TLS asked for
        self._serving = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving)

    def url(self, scheme, password="p%40ss%2Fhunter2"):
        return f"{scheme}://{USER}:{password}@{self.address}"

    def hide(self, server, url):
        """From now on the server goes by `url`, which only this proxy can reach."""
        self.ports[URL(url).host], server.url = URL(server.url).port, url

    def certify(self, *names):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        who, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
        draft = x509.CertificateBuilder(who, who, key.public_key(), 1, now - day, now + day)
        draft = draft.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), False)
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        self.authority.write_bytes(
            draft.sign(key, hashes.SHA256()).public_bytes(pem)
            + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        )
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.sni_callback = lambda _, name, __: self.greeted.append(name)
        self._tls.load_cert_chain(self.authority)

    async def _serve(self, reader, writer):
        self._serving.add(asyncio.current_task())
        ends = [writer]
        with suppress(OSError, EOFError, asyncio.CancelledError):
            first = await reader.readexactly(1)
            greet = self._socks if first == b"\x05" else self._http
            if wanted := await greet(first, reader, writer):
                host, port, head = wanted
                if port == 443:
                    await writer.start_tls(self._tls)
                far_reader, far = await asyncio.open_connection("127.0.0.1", self.ports[host])
                ends.append(far)
                far.write(head)
                await asyncio.gather(_copy(reader, far), _copy(far_reader, writer))
        for end in ends:
            end.close()

    async def _socks(self, _, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await counted()
        writer.write(b"\x05\x02")
        await reader.readexactly(1)
        if (await counted(), await counted()) != (USER.encode(), PASSWORD.encode()):
            return writer.write(b"\x01\x01")
        writer.write(b"\x01\x00")
        by_name = (await reader.readexactly(4))[3] == 3
        host = (await counted()).decode() if by_name else str(ip_address(await reader.read(4)))
        port = int.from_bytes(await reader.readexactly(2))
        self.asked.append(host)
        writer.write(bytes([5, 0 if host in self.ports else 4, 0, 1]) + bytes(6))
        return host in self.ports and (host, port, b"")

    async def _http(self, first, reader, writer):
        head = first + await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        if base64.b64encode(f"{USER}:{PASSWORD}".encode()) not in head:
            return writer.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
        url = URL(f"http://{target}" if method == "CONNECT" else target)
        self.asked.append(url.host)
        if url.host not in self.ports:
            return writer.write(b"HTTP/1.1 502 Where\r\nContent-Length: 0\r\n\r\n")
        if method != "CONNECT":
            return url.host, url.port, head
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return url.host, url.port, b""


async def _copy(source, sink):
    with suppress(OSError):
        while chunk := await source.read(1 << 16):
            sink.write(chunk)
    sink.close()
