"""A per-test agent, created with `POST /agents`."""

from tests.support.account import assert_status
from tests.support.native_store import NATIVE_PREFIX


def add_agent(account, token=None, **body):
    with account.http(NATIVE_PREFIX, token) as http:
        return http.post("/agents", json=body)


class AgentClient:
    """`http` calls the native API with the agent's token. `mount` and `unmount` use the account's admin token."""

    def __init__(self, account, agent="coder", user="ada", **fields):
        self.account = account
        self.added = assert_status(add_agent(account, agent=agent, user=user, **fields))
        self.token, self.store_id = self.added["token"], self.added["memory_store_id"]
        self.identity = f"/identities/{self.added['identity_id']}"
        self.mounts = f"{self.identity}/templates/{self.added['template_id']}/memory_stores"
        self.http = account.http(NATIVE_PREFIX, self.token)

    def mount(self, store_id):
        self.account.post(self.mounts, memory_store_id=store_id)

    def unmount(self, store_id):
        assert_status(self.account.forward.delete(f"{self.mounts}/{store_id}"))

    def send(self, *ops, store_id=None):
        return self.http.post(f"/stores/{store_id or self.store_id}/commits", json={"ops": ops})

    def tool(self, command, **arguments):
        return assert_status(self.http.post("/workspace/tool", json={"command": command, **arguments}))

    def workspace(self):
        return assert_status(self.http.get("/workspace"))

    def search(self, q, **query):
        return [
            hit["path"] for hit in assert_status(self.http.get("/workspace/search", params={"q": q, **query}))["data"]
        ]
