"""Anthropic's memory store API over plain HTTP."""

from tests.support.account import assert_error, assert_status

ANTHROPIC_PREFIX = "/v1"
STORES_PATH = f"{ANTHROPIC_PREFIX}/memory_stores"


def assert_invalid_request(response):
    assert assert_error(response, 400)["type"] == "invalid_request_error"


def assert_not_found(response):
    assert assert_error(response, 404)["type"] == "not_found_error"


def iterate_items(http, url, **query):
    """Yield every item of a list. Each page is requested only after the previous one has been consumed."""
    while True:
        page = assert_status(http.get(url, params=query))
        yield from page["data"]
        if page["next_page"] is None:
            return
        assert page["next_page"].startswith("page_")
        assert len(page["data"]) == query.get("limit", 20)
        query["page"] = page["next_page"]


class AnthropicStore:
    """`create` and `update` return the raw response. The other requests assert status 200 and return the body."""

    def __init__(self, account):
        self.http = account.http()
        self.id = assert_status(self.http.post(STORES_PATH, json={"name": "notes"}))["id"]
        self.url = f"{STORES_PATH}/{self.id}"
        self.memories = f"{self.url}/memories"
        self.versions = f"{self.url}/memory_versions"

    def get_url(self, item):
        return f"{self.memories if item['type'] == 'memory' else self.versions}/{item['id']}"

    def create(self, path, content="text"):
        return self.http.post(self.memories, json={"path": path, "content": content})

    def update(self, memory, **body):
        return self.http.post(self.get_url(memory), json=body)

    def add(self, path, content="text"):
        return assert_status(self.create(path, content))

    def read(self, item, **query):
        return assert_status(self.http.get(self.get_url(item), params=query))

    def delete(self, memory):
        return assert_status(self.http.delete(self.get_url(memory)))

    def list_paths(self, **query):
        return [item["path"] for item in iterate_items(self.http, self.memories, **query)]

    def list_versions(self, **query):
        return list(iterate_items(self.http, self.versions, **query))
