"""Driver for etcd's JSON gateway (not gRPC), using the cheapest request for each operation.

Requests are not authenticated. Reads are `serializable`, which bypasses Raft and is never stale on a single member.
A list is `keys_only` over an exact range, because etcd counts every key in a range regardless of the limit. A create
is an unconditional put. An update compares the key's version, not its value. Write responses omit the value.
"""

from base64 import b64encode
from functools import partial

from benchmarks.wrk import HttpLoad
from tests.support.account import assert_status

PUTS_PER_TRANSACTION = 100


def encode_base64(text):
    return b64encode(text.encode()).decode()


class EtcdDriver:
    def __init__(self, client, workload):
        self.client = client
        self.workload = workload
        self.name = f"etcd {assert_status(client.get('/version'))['etcdserver']}"
        self.build_load = partial(HttpLoad, str(client.base_url))
        self.keys = [encode_base64(path) for path in workload.paths]
        self.filler = encode_base64(workload.filler)
        self.initial_value = encode_base64(workload.initial_content)
        puts = [{"request_put": {"key": key, "value": self.initial_value}} for key in self.keys]
        for start in range(0, len(puts), PUTS_PER_TRANSACTION):
            assert_status(client.post("/v3/kv/txn", json={"success": puts[start : start + PUTS_PER_TRANSACTION]}))

    def call_empty_handler(self, seconds):
        # etcd's /health goes through Raft, so /version is its cheapest handler.
        return self.build_load("/version", expected_text="etcdserver").run(seconds)

    def get(self, seconds):
        body = {"key": "$1", "serializable": True}
        keys = zip(self.workload.shuffle(self.keys))
        return self.build_load("/v3/kv/range", body=body, values=keys, expected_text=self.filler).run(seconds)

    def list(self, seconds, limit):
        body = {"key": "$1", "range_end": "$2", "keys_only": True, "serializable": True}
        ranges = self.workload.shuffle([*zip(self.keys, self.keys[limit:], strict=False)])
        return self.build_load(
            "/v3/kv/range", body=body, values=ranges, expected_text='"key":', expected_count=limit
        ).run(seconds)

    def update(self, seconds):
        body = {
            "compare": [{"key": "$1", "target": "VERSION", "version": "$3"}],
            "success": [{"request_put": {"key": "$1", "value": "$2" + self.filler}}],
        }
        return self.build_load(
            "/v3/kv/txn", body=body, values=self._generate_updates(seconds), expected_text='"succeeded":true'
        ).run(seconds)

    def create(self, seconds):
        body = {"key": "$1", "value": self.initial_value}
        keys = zip(map(encode_base64, self.workload.generate_new_paths(seconds)))
        return self.build_load("/v3/kv/put", body=body, values=keys, expected_text='"revision":').run(seconds)

    def _generate_updates(self, seconds):
        all_keys = {"key": self.keys[0], "range_end": encode_base64(self.workload.paths[-1] + "\0"), "keys_only": True}
        versions = {
            kv["key"]: int(kv["version"])
            for kv in assert_status(self.client.post("/v3/kv/range", json=all_keys))["kvs"]
        }
        for key, tag in self.workload.generate_updates(self.keys, seconds):
            yield key, encode_base64(tag), versions[key]
            versions[key] += 1
