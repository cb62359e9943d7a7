"""Says why a connection failed, and whether trying again can help."""

import asyncio
import logging
import ssl
from typing import NoReturn

from rps_core.errors import NoConnection
from rps_core.settings import Node

LOGIN_REFUSED = (134, 135)  # "bad username or password" and "not authorized", as paho numbers them


class SocketErrors(logging.Logger):
    """Catches the errors that the MQTT client only logs, as when TLS 1.3 rejects a certificate."""

    def __init__(self) -> None:
        super().__init__("mqtt", logging.ERROR)
        self._loop = asyncio.get_running_loop()
        self._errors: asyncio.Queue[OSError] = asyncio.Queue()

    def handle(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, OSError):
                self._loop.call_soon_threadsafe(self._errors.put_nowait, argument)

    async def raise_first(self) -> NoReturn:
        raise await self._errors.get()


def cause(error: BaseException) -> str:
    error = _underlying(error)
    if isinstance(error, TimeoutError):
        return "no answer in MQTT (are the URL's scheme and port right?)"
    return (isinstance(error, OSError) and error.strerror) or str(error)


def refusal(node: Node, error: BaseException) -> str | None:
    """Why trying again is pointless, if it is."""
    if getattr(error, "rc", None) in LOGIN_REFUSED:
        advice = "wrong username or password" if node.username else "it needs a username"
        return f"the broker at {node} refused the login: {advice}"
    match _underlying(error):
        case NoConnection():
            return str(error)
        case ssl.SSLCertVerificationError(verify_message=why):
            return f"the certificate of the broker at {node} cannot be trusted: {why}"
        case ssl.SSLError(errno=ssl.SSL_ERROR_SSL, reason=why) if why and "EOF" not in why:
            advice = "check the client certificate" if "ALERT" in why else "is that a TLS port?"
            words = why.lower().replace("_", " ")
            return f"TLS with the broker at {node} failed: {words}; {advice}"
    return None


def _underlying(error: BaseException) -> BaseException:
    return error.__context__ if isinstance(error.__context__, OSError) else error
