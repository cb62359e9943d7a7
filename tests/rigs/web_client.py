"""The web server as a process, and a plain HTTP client for it."""

import http.client
import json
from contextlib import closing

from rig import PATIENCE, free_port, until


class Web:
    def __init__(self, broker, *options, command="web"):
        """With a rig in place of a broker, the command has none given."""
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self._start = lambda: broker.rps(command, "--port", self.port, *options).says("serving")
        self.start()

    def start(self):
        self.process = self._start()

    def request(self, method, path, body=None, **headers):
        """The status and the text."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            named = {key.replace("_", "-"): value for key, value in headers.items()}
            connection.request(method, path, body, named)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def get(self, path):
        status, text = self.request("GET", path)
        assert status == 200, text
        return json.loads(text)

    def post(self, body='{"action": "step"}', path="/control?name=default", **headers):
        return self.request("POST", path, body, **{"Content_Type": "application/json"} | headers)[0]

    def submit(self, name, lines, query="rate=max", **headers):
        headers = {"Content_Type": "application/octet-stream"} | headers
        return self.request("POST", f"/api/tournaments/{name}?{query}", "\n".join(lines), **headers)

    def result(self, name):
        return until(lambda: self.get(f"/api/tournaments/{name}")["result"])
