"""The Python API under its first name. New programs import `rps_live`."""

from rps_live import Broker, Connection, Result, Score, State, Subscriber, Update

__all__ = ["Broker", "Connection", "Result", "Score", "State", "Subscriber", "Update"]
