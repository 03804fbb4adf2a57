"""Driver for the Anthropic API. Writes use `view=full`, so that responses include the content as Forward's do."""

from functools import cached_property
from urllib.parse import quote

from benchmarks.drivers.vendor import VendorDriver
from tests.support.account import assert_status

PAGE_TOKEN_INTERVAL = 20


class AnthropicDriver(VendorDriver):
    route_prefix = "/v1"
    path_root = "/"

    def iter_pages(self, limit):
        page = {"next_page": ""}
        while page["next_page"] is not None:
            page = assert_status(self.http.get(self.memories_path, params={"limit": limit, "page": page["next_page"]}))
            yield page

    def build_precondition(self, content_sha256):
        return {"precondition": {"type": "content_sha256", "content_sha256": content_sha256}}

    def build_write_load(self, path, **options):
        return super().build_write_load(f"{path}?view=full", **options)

    def list(self, seconds, limit):
        full_page_tokens = self._page_tokens[: (len(self.memory_ids) - limit) // PAGE_TOKEN_INTERVAL]
        tokens = zip(self.workload.shuffle(full_page_tokens))
        path = f"{self.memories_path}?limit={limit}&page=$1"
        return self.build_load(path, values=tokens, expected_text='"path":', expected_count=limit).run(seconds)

    def list_root(self, seconds):
        """List the root, which has one entry because all of a workload's memories are in one directory."""
        return self.build_load(f"{self.memories_path}?depth=1", expected_text='"memory_prefix"').run(seconds)

    @cached_property
    def _page_tokens(self):
        return [quote(page["next_page"]) for page in self.iter_pages(PAGE_TOKEN_INTERVAL) if page["next_page"]]
