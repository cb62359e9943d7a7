"""The web server as a process, and a plain HTTP client for it."""

import csv
import http.client
import json
import resource
from contextlib import closing

import psutil
from oracle import brief
from rig import PATIENCE, free_port, until


class Web:
    def __init__(self, broker, *options, command="web"):
        """Pass a rig in place of a broker to start the command without `--broker`."""
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self._start = lambda: broker.rps(command, "--port", self.port, *options).says("serving")
        self.start()

    def start(self):
        self.process = self._start()

    def restart(self, signal_number):
        self.process.signal(signal_number).popen.wait()
        self.start()

    def limit_files(self, size):
        """Make the writes of the server and its children fail past that size, as on a full disk."""
        server = psutil.Process(self.process.popen.pid)
        for process in [server, *server.children()]:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def request(self, method, path, body=None, **headers):
        """The status and the text."""
        response, text = self.exchange(method, path, body, **headers)
        return response.status, text

    def exchange(self, method, path, body=None, **headers):
        """The response and its text."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            named = {key.replace("_", "-"): value for key, value in headers.items()}
            connection.request(method, path, body, named)
            response = connection.getresponse()
            return response, response.read().decode()

    def get(self, path):
        status, text = self.request("GET", path)
        assert status == 200, text
        return json.loads(text)

    def post(self, body='{"action": "step"}', path="/control?name=default", **headers):
        return self.request("POST", path, body, **{"Content_Type": "application/json"} | headers)[0]

    def submit(self, name, lines, query="rate=max", **headers):
        return self.play(f"/api/tournaments/{name}?{query}", "\n".join(lines), **headers)

    def play(self, path, body=None, **headers):
        headers = {"Content_Type": "application/octet-stream"} | headers
        return self.request("POST", path, body, **headers)

    def entry(self, name, test=bool):
        """Wait until a tournament's entry passes the test, and return it."""
        path = f"/api/tournaments/{name}"
        return until(lambda: next(filter(test, [self.get(path)]), None), lambda: self.get(path))

    def board(self, name, test=bool, query=""):
        """Wait until a tournament's board passes the test, and return it."""

        def board():
            return self.get(f"/view?name={name}&{query}")["board"]

        return until(lambda: (each := board()) and test(each) and each, board)

    def steer(self, name, action, value=None):
        producer = self.entry(name, lambda entry: entry["live"])["state"]["producer"]
        control = json.dumps({"action": action, "value": value, "producer": producer})
        assert self.post(control, f"/control?name={name}") == 200

    def rows(self, name, query=""):
        """Its CSV, in the form of `oracle.true_rows`."""
        status, text = self.request("GET", f"/api/tournaments/{name}/rounds.csv?{query}")
        assert status == 200, text
        return [brief(row) for row in csv.DictReader(text.splitlines())]

    def result(self, name):
        return until(lambda: self.get(f"/api/tournaments/{name}")["result"])
