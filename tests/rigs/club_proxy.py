"""nginx with `nginx/nginx.conf`, beside a certificate and a file of members."""

import base64
import http.client
import socket
import ssl
from contextlib import closing

from rig import PATIENCE, ROOT, free_port, is_listening, need, until

HOST = "club.localhost"  # a browser takes every name under .localhost for this machine
MEMBER = {"username": "ann", "password": "sesame"}


class ClubProxy:
    def __init__(self, rig, web_port, port=None):
        """Nothing in the configuration is changed but its two port numbers."""
        self.port = port or free_port()
        self.url = f"https://{HOST}:{self.port}/rps/"
        (folder := rig.folder / "nginx").mkdir()
        self.config = folder / "nginx.conf"
        text = (ROOT / "nginx/nginx.conf").read_text()
        assert text.count("listen 443 ") == text.count(":8080;") == 1
        text = text.replace("listen 443 ", f"listen {self.port} ")
        self.config.write_text(text.replace(":8080;", f":{web_port};"))

        openssl = need("openssl")
        certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        certify += f"-out cert.pem -subj /CN={HOST} -addext subjectAltName=DNS:{HOST}"
        rig.start(openssl, *certify.split(), cwd=folder).ends()
        self._tls = ssl.create_default_context(cafile=folder / "cert.pem")
        self.start(rig, folder)
        until(lambda: is_listening(self.port))

    def start(self, rig, folder):
        hashed = rig.start(need("openssl"), "passwd", "-6", MEMBER["password"]).ends().out
        (folder / "members").write_text(f"{MEMBER['username']}:{hashed}")

        one_process = "daemon off; master_process off;"
        rig.start(
            need("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr", "-g", one_process
        )

    def request(self, method, path, body=None, login=None, **headers):
        """Return the response, with its body as `text`."""
        headers["Content-Type"] = "application/octet-stream"
        if login:
            secret = base64.b64encode("{username}:{password}".format_map(login).encode())
            headers["Authorization"] = f"Basic {secret.decode()}"
        with closing(http.client.HTTPConnection(HOST, self.port)) as connection:
            plain = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
            connection.sock = self._tls.wrap_socket(plain, server_hostname=HOST)
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
