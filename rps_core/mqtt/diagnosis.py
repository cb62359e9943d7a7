"""Says why a connection failed, and whether trying again can help."""

import ssl

from rps_core.errors import NoConnection
from rps_core.mqtt.settings import PORTS, Node

LOGIN_REFUSED = (134, 135)  # "bad username or password" and "not authorized", as paho numbers them


class HungUp(OSError):
    """The other end closed the connection without giving a reason."""


class Rejected(OSError):
    """The broker refused the connection. `errno` holds the code from its CONNACK."""


def cause(error: BaseException) -> str:
    """Return why an attempt to connect failed, in words for the user."""
    match error:
        case TimeoutError():
            return "no answer in MQTT (are the URL's scheme and port right?)"
        case HungUp():
            return "it hung up (is it still starting, or is the URL's scheme or port wrong?)"
        case OSError() if error.strerror:
            return error.strerror
    return str(error)


def waiting_for(node: Node) -> str:
    """Return the words that follow a failed attempt. For a local broker, they name `rps serve`."""
    if node.scheme != "mqtt" or node.host not in ("127.0.0.1", "localhost"):
        return "waiting for it"
    option = "" if node.port == PORTS["mqtt"] else f" --mqtt-port {node.port}"
    return f"waiting for it (`rps serve{option}` starts one)"


def refusal(node: Node, error: BaseException) -> str | None:
    """Return the message for an error that a retry cannot fix, or None if a retry may help."""
    match error:
        case Rejected() if error.errno in LOGIN_REFUSED:
            advice = "wrong username or password" if node.username else "it needs a username"
            return f"the broker at {node} refused the login: {advice}"
        case NoConnection():
            return str(error)
        case ssl.SSLCertVerificationError(verify_message=why):
            return f"the certificate of the broker at {node} cannot be trusted: {why}"
        case ssl.SSLError(errno=ssl.SSL_ERROR_SSL, reason=why) if why and "EOF" not in why:
            # An alert comes from the other end, which therefore does speak TLS.
            advice = "check the client certificate" if "ALERT" in why else "is that a TLS port?"
            words = why.lower().replace("_", " ")
            return f"TLS with the broker at {node} failed: {words}; {advice}"
    return None
