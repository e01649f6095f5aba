"""Fetches from a channel that the test serves itself, over a connection that keeps breaking."""

import hashlib
import io
import json
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mocks import TOP, ScriptTest

PAYLOAD = random.Random(1).randbytes(1_500_000)
INDEX = {"name": "toolkit", "version": "1.0", "build": "0", "build_number": 0, "depends": []}
ARCHIVE = "toolkit-1.0-0.tar.bz2"


def package():
    paths = {"paths_version": 1, "paths": [{"_path": "bin/nvcc", "path_type": "hardlink"}]}
    files = {"info/index.json": json.dumps(INDEX).encode(), "bin/nvcc": PAYLOAD}
    files["info/paths.json"] = json.dumps(paths).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


class Channel(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        if self.path.endswith("/repodata.json"):
            listed = server.listed if "linux-64" in self.path else {}
            self.answer(200, json.dumps({"packages": listed}).encode())
        elif not self.path.endswith(ARCHIVE) or server.sent >= server.gives_out_at:
            self.answer(404, b"")
        else:
            first = int(self.headers.get("Range", "bytes=0-")[6:-1])
            whole = len(server.archive)
            span = {"Content-Range": f"bytes {first}-{whole - 1}/{whole}"}
            server.sent += self.answer(206 if first else 200, server.archive[first:], span)

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(body[:200_000])


class CondaForge(ScriptTest):
    def setUp(self):
        super().setUp()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Channel)
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)
        threading.Thread(target=self.server.serve_forever).start()
        archive = self.server.archive = package()
        facts = {"size": len(archive), "sha256": hashlib.sha256(archive).hexdigest()}
        self.server.listed = {ARCHIVE: INDEX | facts | {"subdir": "linux-64"}}
        self.server.sent = 0
        self.server.gives_out_at = float("inf")

    def fetch(self, spec="toolkit=1", status=0):
        script = 'cd "$0" && source scripts/lib/packages.sh && fetch_from_conda_forge "$@"'
        return self.execute(
            *["bash", "-euc", script, TOP, self.folder / "cuda", "bin/nvcc", spec],
            status=status,
            CNNBENCH_CONDA_MIRROR=f"http://127.0.0.1:{self.server.server_port}/channel",
        )

    def test_a_broken_download_goes_on_in_the_same_run_and_in_the_next(self):
        self.server.gives_out_at = 1_200_000
        self.assertIn("Run the same command again", self.fetch(status=2))
        self.assertFalse((self.folder / "cuda").exists())
        self.server.gives_out_at = float("inf")
        self.assertIn("1 of 1: toolkit 1.0, 2 MB", self.fetch())
        self.assertEqual((self.folder / "cuda/bin/nvcc").read_bytes(), PAYLOAD)
        self.assertEqual(self.server.sent, len(self.server.archive))
        self.assertEqual(self.fetch(), "")

    def test_a_package_with_other_bytes_is_not_installed(self):
        self.server.archive = self.server.archive[::-1]
        self.assertIn("could not be fetched", self.fetch(status=2))
        self.assertFalse((self.folder / "cuda").exists())

    def test_a_version_that_the_channel_lacks_is_named(self):
        self.assertIn("toolkit=2 could not be installed", self.fetch("toolkit=2", status=2))
