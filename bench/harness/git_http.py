"""Serves a folder's bare repositories over HTTP, at far less cost than Gitea with its hooks.

Usage: git_http.py HOST:PORT FOLDER
"""

import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Backend(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        request = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": sys.argv[2],
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bench",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=request, capture_output=True, check=False
        )
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

    def do_POST(self) -> None:
        self.do_GET()


if __name__ == "__main__":
    host, port = sys.argv[1].split(":")
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer((host, int(port)), Backend).serve_forever()
