"""A per-test account on a running server, and assertions on HTTP responses."""

import uuid

import httpx

from memloft import Client

FORWARD_PREFIX = "/api/v1/forward"


class Account:
    def __init__(self, server, name=None):
        self.server = server
        self.name = name or f"account-{uuid.uuid4().hex[:12]}"
        self.token = self.create_token()
        self.forward = self.http(FORWARD_PREFIX)

    def create_token(self, kind="admin", name="test"):
        return self.server.deployment.create_token(self.name, kind, name)

    def http(self, prefix="", token=None, server=None):
        """Return an HTTP client for the routes under `prefix`, using `token` or the account's admin token."""
        return httpx.Client(
            base_url=(server or self.server).url + prefix,
            headers={"Authorization": f"Bearer {token or self.token}"},
            timeout=60,
            trust_env=False,
            verify=False,  # the server uses plain HTTP, and loading CA certificates is slower than most tests
        )

    def client(self, token=None, server=None, **options):
        return Client((server or self.server).url, token or self.token, **options)

    def create_service_client(self, name="test"):
        """Return a Forward client authenticated with a new service account key."""
        return self.http(FORWARD_PREFIX, self.create_token("service-key", name))

    def post(self, path, /, **body):
        """POST `body` to a Forward route, assert status 200, and return the response body."""
        return assert_status(self.forward.post(path, json=body, headers={"Idempotency-Key": uuid.uuid4().hex}))

    def store(self, name="notes", **fields):
        return self.post("/memory_stores", name=name, **fields)

    def memory(self, store_id, path, content="text", **fields):
        return self.post(f"/memory_stores/{store_id}/memories", path=path, content=content, **fields)

    def identity(self, **fields):
        return self.post("/identities", **{"external_id": uuid.uuid4().hex} | fields)

    def template(self, **fields):
        return self.post("/templates", **{"name": uuid.uuid4().hex, "model": "m", "environment_id": "env"} | fields)


def assert_status(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def assert_error(response, status):
    """Assert that `response` has `status`, and return its `error` object."""
    return assert_status(response, status)["error"]


def list_oldest_first(client, path, **query):
    """Return the items of all pages of a Forward list, oldest first."""
    pages = [assert_status(client.get(path, params=query))]
    while pages[-1]["has_more"]:
        pages.append(assert_status(client.get(path, params=query | {"after_id": pages[-1]["last_id"]})))
    return [item for page in pages for item in page["data"]][::-1]
