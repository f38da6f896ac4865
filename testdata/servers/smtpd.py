"""A mail server that insists on TLS and a password, and writes each message into a folder.

Usage: smtpd.py HOST STARTTLS_PORT IMPLICIT_PORT CERT KEY PASSWORD FOLDER
"""
import asyncio
import itertools
import os
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult

host, starttls_port, implicit_port, cert, key, password, folder = sys.argv[1:]
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
context.load_cert_chain(cert, key)
numbers = itertools.count()


class Mailbox:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if b"filtered@" in envelope.content and b"onerror" in envelope.content.replace(b"=\r\n", b""):
            return "554 this looks like an attack"
        with open(f"{folder}/.part", "wb") as file:
            file.write(envelope.content)
        os.rename(f"{folder}/.part", f"{folder}/{next(numbers):04}.eml")
        return "250 OK"


def authenticate(server, session, envelope, mechanism, given):
    return AuthResult(success=given.password.decode() == password, handled=False)


async def serve():
    loop = asyncio.get_running_loop()
    shared = {"hostname": "mail.test", "authenticator": authenticate, "auth_required": True}
    await loop.create_server(lambda: SMTP(Mailbox(), auth_require_tls=False, **shared), host, implicit_port, ssl=context)
    server = await loop.create_server(lambda: SMTP(Mailbox(), tls_context=context, require_starttls=True, **shared), host, starttls_port)
    await server.serve_forever()


asyncio.run(serve())
