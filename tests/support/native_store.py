"""A per-test store accessed through the native API, and builders for commit operations."""

from hashlib import sha256
from urllib.parse import quote

from tests.support.account import assert_status

NATIVE_PREFIX = "/api/v1"


def compute_sha256(content):
    return sha256(content.encode()).hexdigest()


def put(path, content="text", **fields):
    return {"op": "put", "path": path, "content": content, **fields}


def append(path, content, **fields):
    return {"op": "append", "path": path, "content": content, **fields}


def replace(path, old, new, **fields):
    return {"op": "replace", "path": path, "old": old, "new": new, **fields}


def move(path, to, **fields):
    return {"op": "move", "path": path, "to": to, **fields}


def delete(path, **fields):
    return {"op": "delete", "path": path, **fields}


class NativeStore:
    """`get`, `send` and `undo` return the raw response. The other requests assert status 200."""

    def __init__(self, account, id=None, **fields):
        self.account = account
        self.id = id or account.store(**fields)["id"]
        self.path = f"{NATIVE_PREFIX}/stores/{self.id}"
        self.http = account.http(self.path)

    def get(self, route, /, **query):
        return self.http.get(quote(route), params=query)

    def send(self, *ops, run=None, token=None, key=None, **body):
        headers = {"X-Memloft-Run": run, "Authorization": token and f"Bearer {token}", "Idempotency-Key": key}
        present_headers = {name: value for name, value in headers.items() if value}
        return self.http.post("commits", json={"ops": ops, **body}, headers=present_headers)

    def undo(self, **body):
        return self.http.post("undo", json=body)

    def redact(self, commit):
        self.account.post(f"/memory_stores/{self.id}/memory_versions/{commit['changes'][0]['version_id']}/redact")

    def commit(self, *ops, **options):
        return assert_status(self.send(*ops, **options))

    def pages(self, route, /, **query):
        yield (page := assert_status(self.get(route, **query)))
        while page["has_more"]:
            yield (page := assert_status(self.get(route, **query | {"cursor": page["next"]})))

    def all(self, route, /, **query):
        return [item for page in self.pages(route, **query) for item in page["data"]]

    def changes(self, **query):
        return self.all("changes", **query)

    def contents(self, **query):
        return {file["path"]: file["content"] for file in self.all("files", content=True, **query)}
