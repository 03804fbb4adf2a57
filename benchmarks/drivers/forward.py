"""Driver for the Forward API."""

from benchmarks.drivers.vendor import VendorDriver
from tests.support.account import FORWARD_PREFIX, assert_status


class ForwardDriver(VendorDriver):
    route_prefix = FORWARD_PREFIX
    path_root = ""

    def iter_pages(self, limit):
        page = {"has_more": True, "last_id": ""}
        while page["has_more"]:
            page = assert_status(
                self.http.get(self.memories_path, params={"limit": limit, "after_id": page["last_id"]})
            )
            yield page

    def build_precondition(self, content_sha256):
        return {"content_sha256": content_sha256}

    def list(self, seconds, limit):
        cursors = zip(self.workload.shuffle(self.memory_ids[limit:]))
        path = f"{self.memories_path}?limit={limit}&after_id=$1"
        return self.build_load(path, values=cursors, expected_text='"path":', expected_count=limit).run(seconds)
