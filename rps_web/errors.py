"""The refusal that only the web server has. `server.py` gives each error its HTTP status."""

from rps_core.errors import NameInUse


class PreconditionFailed(NameInUse):
    """The name holds a run, a result or a guide that the user has not agreed to replace."""
