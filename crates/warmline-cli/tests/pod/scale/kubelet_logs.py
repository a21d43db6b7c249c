"""Answers the API server's requests for logs, as a kubelet does: kubelet_logs.py FOLDER PORT

A log is the file FOLDER/logs/NAMESPACE.POD.CONTAINER[.previous]. Each answer adds that name and its
size to FOLDER/served.
"""

import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

FOLDER = Path(sys.argv[1])


class Kubelet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # As in Go. Otherwise each body waits 40 ms for the acknowledgement of its headers.
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        name = ".".join(url.path.split("/")[2:]) + (".previous" if "previous" in query else "")
        try:
            with (FOLDER / "logs" / name).open("rb") as log:
                status, body = 200, log.read(int(query.get("limitBytes", ["-1"])[0]))
        except FileNotFoundError:
            status, body = 400, b"the container has no log"
        if "timestamps" not in query:
            status, body = 400, b"these tests expect timestamps=true"
        with (FOLDER / "served").open("a") as served:
            served.write(f"{name} {len(body)}\n")
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(FOLDER / "tls.crt", FOLDER / "tls.key")
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Kubelet)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
