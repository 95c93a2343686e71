"""A Hugging Face hub on loopback, with one repository and faults that a test can switch on."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

REPOSITORY = "org/model"


def is_large(name):
    return name.endswith((".safetensors", ".gguf", ".bin"))


def hash_of(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, code, body=b"", headers=None, sent=None):
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def send_file(self, hub, name):
        content = hub.files[name]
        facts = {"X-Repo-Commit": hub.commit, "ETag": f'"{hash_of(name, content)}"'}
        if hub.storage and is_large(name):
            facts["X-Linked-Etag"] = facts.pop("ETag")
            facts["X-Linked-Size"] = len(content)
            facts["Location"] = f"{hub.storage}/{REPOSITORY}/resolve/x/{quote(name)}"
            return self.answer(302, headers=facts)

        content = hub.served.get(name, content)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.ranges else 0
        if start:
            facts["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"

        is_faulty = self.command == "GET" and is_large(name) and bool(hub.cuts)
        cut = hub.cuts.pop(0) if is_faulty else None
        self.answer(206 if start else 200, content[start:], facts, cut)
        if is_faulty and hub.hold:
            hub.hold.wait(60)

    def do_GET(self):
        hub = self.server.hub
        path = unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path, self.headers))

        name = path.split("/", 5)[-1]
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(401, b"Invalid credentials")
        elif path.startswith(f"/api/models/{REPOSITORY}/revision/"):
            self.answer(200, hub.listing_body or json.dumps(hub.listing()).encode())
        elif path.startswith(f"/{REPOSITORY}/resolve/") and name in hub.files:
            self.send_file(hub, name)
        else:
            self.answer(404, headers={"X-Error-Message": "Repository not found"})

    do_HEAD = do_GET


class MockHub:
    def __init__(self, files):
        self.files = dict(files)
        self.commit = "a" * 40
        self.requests = []

        self.token = None  # The one that is required.
        self.storage = None  # The address that large files redirect to.
        self.detailed = True  # Whether the listing has sizes and hashes.
        self.listing_body = None  # Sent in place of the listing.
        self.served = {}  # Contents that are sent in place of the listed ones.
        self.ranges = True
        self.cuts = []  # The next answers with a large file end after this many bytes.
        self.hold = None  # An event that such an answer waits for before it closes.

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.hub = self
        self.server.handle_error = lambda *_: None  # Clients hang up on purpose.
        self.address = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def listing(self):
        def entry(name, content):
            facts = {"size": len(content), "blobId": hash_of("", content)}
            if is_large(name):
                facts["lfs"] = {"sha256": hash_of(name, content), "size": len(content)}
            return {"rfilename": name, **(facts if self.detailed else {})}

        return {"sha": self.commit, "siblings": [entry(*item) for item in self.files.items()]}

    def downloads(self):
        """The names of the files that were asked for, in order."""
        gets = [path for method, path, _ in self.requests if method == "GET"]
        return [path.split("/", 5)[-1] for path in gets if "/resolve/" in path]

    def asked_ranges(self):
        return [headers["Range"] for _, _, headers in self.requests if headers["Range"]]
