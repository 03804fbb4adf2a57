"""The access policy of every route, and an account with every resource that the routes reference.

Add a new route to ROUTES. Add a new token kind to `Tenant.tokens`, to KINDS, and to each policy under which it gets
a status other than 401.
"""

import json
import re
import uuid
from dataclasses import dataclass
from string import Template

from tests.support.account import FORWARD_PREFIX, Account, assert_status
from tests.support.anthropic_http import STORES_PATH as ANTHROPIC_STORES
from tests.support.native_store import NATIVE_PREFIX

TOKEN_KINDS = ["none", "unknown", "revoked", "personal", "admin", "identity", "other identity", "service key", "agent"]

# A policy maps a token kind to ALLOWED or to the expected error status. An omitted kind expects 401.
ALLOWED = "allowed"
PUBLIC = dict.fromkeys(TOKEN_KINDS, ALLOWED)
ADMINS = {"personal": ALLOWED, "admin": ALLOWED, "identity": 403, "other identity": 403, "agent": 403}
ADMINS_AND_THE_IDENTITY = ADMINS | {"identity": ALLOWED}
ADMINS_AND_AGENTS = ADMINS | {"agent": ALLOWED}
AGENTS = dict.fromkeys(ADMINS, 403) | {"agent": ALLOWED}
SERVICE_KEYS = {"service key": ALLOWED, "agent": 403}


@dataclass
class Route:
    """A request that succeeds for the token kinds that `policy` allows. `$name` is a key of `Tenant.ids`."""

    method: str
    path: str
    policy: dict
    body: dict | None = None
    success: int = 200
    query: dict | None = None

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def allowed(self):
        return [kind for kind in TOKEN_KINDS if self.policy.get(kind) == ALLOWED]

    @property
    def id_names(self):
        return Template(f"{self.path} {self.body}").get_identifiers()

    @property
    def documented_path(self):
        return re.sub(r"\$(?:mounted_|own_)?(\w+)", r"{\1}", self.path)

    def fill(self, ids):
        """Return `[path, body]` with the placeholders replaced by `ids`."""
        return json.loads(Template(json.dumps([self.path, self.body])).substitute(ids))


STORE = f"{FORWARD_PREFIX}/memory_stores/$store_id"
ANTHROPIC_STORE = f"{ANTHROPIC_STORES}/$store_id"
NATIVE_STORE = f"{NATIVE_PREFIX}/stores/$store_id"
OWN_STORE = f"{NATIVE_PREFIX}/stores/$own_store_id"
IDENTITY = f"{FORWARD_PREFIX}/identities/$identity_id"
TEMPLATE = f"{FORWARD_PREFIX}/templates/$template_id"
MOUNTS = f"{IDENTITY}/templates/$template_id/memory_stores"
PAIR = {"identity_id": "$identity_id", "template_id": "$template_id"}

ROUTES = [
    Route("GET", "/healthz", PUBLIC),
    Route("GET", "/readyz", PUBLIC),
    Route("GET", "/metrics", ADMINS),
    Route("GET", "/openapi.json", PUBLIC),
    Route("POST", f"{FORWARD_PREFIX}/service_account_tokens", SERVICE_KEYS, success=201),
    Route("POST", f"{IDENTITY}/service_account_tokens", SERVICE_KEYS, success=201),
    Route("POST", f"{FORWARD_PREFIX}/service_account_tokens/$token_id/revoke", SERVICE_KEYS),
    Route("POST", f"{FORWARD_PREFIX}/memory_stores", ADMINS, {"name": "new", "mount": PAIR}),
    Route("GET", f"{FORWARD_PREFIX}/memory_stores", ADMINS),
    Route("GET", STORE, ADMINS),
    Route("POST", STORE, ADMINS, {"name": "new"}),
    Route("POST", f"{STORE}/archive", ADMINS),
    Route("DELETE", STORE, ADMINS),
    Route("POST", f"{STORE}/memories", ADMINS, {"path": "new.md", "content": "new"}),
    Route("GET", f"{STORE}/memories", ADMINS),
    Route("GET", f"{STORE}/memories/$memory_id", ADMINS),
    Route("POST", f"{STORE}/memories/$memory_id", ADMINS, {"content": "new"}),
    Route("DELETE", f"{STORE}/memories/$memory_id", ADMINS),
    Route("GET", f"{STORE}/memory_versions", ADMINS),
    Route("GET", f"{STORE}/memory_versions/$version_id", ADMINS),
    Route("POST", f"{STORE}/memory_versions/$version_id/redact", ADMINS),
    Route("POST", MOUNTS, ADMINS_AND_THE_IDENTITY, {"memory_store_id": "$store_id"}),
    Route("GET", MOUNTS, ADMINS_AND_THE_IDENTITY),
    Route("DELETE", f"{MOUNTS}/$mounted_store_id", ADMINS_AND_THE_IDENTITY),
    Route("POST", f"{FORWARD_PREFIX}/identities", ADMINS, {"external_id": "new"}),
    Route("GET", f"{FORWARD_PREFIX}/identities", ADMINS),
    Route("GET", IDENTITY, ADMINS_AND_THE_IDENTITY),
    Route("POST", IDENTITY, ADMINS, {"name": "new"}),
    Route("POST", f"{IDENTITY}/enable", ADMINS),
    Route("POST", f"{IDENTITY}/disable", ADMINS),
    Route("POST", f"{IDENTITY}/clear", ADMINS),
    Route("DELETE", IDENTITY, ADMINS),
    Route("POST", f"{FORWARD_PREFIX}/templates", ADMINS, {"name": "new", "model": "m", "environment_id": "env"}),
    Route("GET", f"{FORWARD_PREFIX}/templates", ADMINS),
    Route("GET", TEMPLATE, ADMINS),
    Route("POST", TEMPLATE, ADMINS, {"name": "new"}),
    Route("POST", f"{TEMPLATE}/archive", ADMINS),
    Route("POST", f"{TEMPLATE}/clone", ADMINS),
    Route("POST", f"{NATIVE_PREFIX}/stores", ADMINS, {"name": "new"}),
    Route("GET", f"{NATIVE_PREFIX}/stores", ADMINS, query={"name": "notes"}),
    Route("GET", NATIVE_STORE, ADMINS),
    Route("POST", NATIVE_STORE, ADMINS, {"name": "new"}),
    Route("POST", f"{NATIVE_STORE}/archive", ADMINS),
    Route("DELETE", NATIVE_STORE, ADMINS),
    Route("GET", f"{NATIVE_STORE}/mounts", ADMINS),
    Route("GET", f"{OWN_STORE}/files", ADMINS_AND_AGENTS),
    Route("GET", f"{OWN_STORE}/files/$path", ADMINS_AND_AGENTS),
    Route(
        "POST", f"{OWN_STORE}/commits", ADMINS_AND_AGENTS, {"ops": [{"op": "put", "path": "new.md", "content": "new"}]}
    ),
    Route("GET", f"{OWN_STORE}/changes", ADMINS_AND_AGENTS),
    Route("GET", f"{OWN_STORE}/search", ADMINS_AND_AGENTS, query={"q": "text"}),
    Route("GET", f"{NATIVE_PREFIX}/grep", ADMINS_AND_AGENTS, query={"q": "text"}),
    Route("POST", f"{NATIVE_STORE}/undo", ADMINS, {"seq": 2}),
    Route("POST", f"{NATIVE_PREFIX}/erasures", ADMINS, {"store": "$store_id", "text": "text"}),
    Route("POST", f"{NATIVE_PREFIX}/agents", ADMINS, PAIR | {"mounts": ["$store_id"]}),
    Route("GET", f"{NATIVE_PREFIX}/agents", ADMINS),
    Route("POST", f"{NATIVE_PREFIX}/console_links", ADMINS),
    Route("GET", f"{NATIVE_PREFIX}/workspace", AGENTS),
    Route("GET", f"{NATIVE_PREFIX}/workspace/search", AGENTS, query={"q": "text"}),
    Route("POST", f"{NATIVE_PREFIX}/workspace/tool", AGENTS, {"command": "view", "path": "/memories"}),
    Route("GET", f"{NATIVE_PREFIX}/tokens", ADMINS),
    Route("DELETE", f"{NATIVE_PREFIX}/tokens/$token_id", ADMINS),
    Route("POST", ANTHROPIC_STORES, ADMINS, {"name": "new"}),
    Route("GET", ANTHROPIC_STORES, ADMINS),
    Route("GET", ANTHROPIC_STORE, ADMINS),
    Route("POST", ANTHROPIC_STORE, ADMINS, {"name": "new"}),
    Route("POST", f"{ANTHROPIC_STORE}/archive", ADMINS),
    Route("DELETE", ANTHROPIC_STORE, ADMINS),
    Route("POST", f"{ANTHROPIC_STORE}/memories", ADMINS, {"path": "/new.md", "content": "new"}),
    Route("GET", f"{ANTHROPIC_STORE}/memories", ADMINS),
    Route("GET", f"{ANTHROPIC_STORE}/memories/$memory_id", ADMINS),
    Route("POST", f"{ANTHROPIC_STORE}/memories/$memory_id", ADMINS, {"content": "new"}),
    Route("DELETE", f"{ANTHROPIC_STORE}/memories/$memory_id", ADMINS),
    Route("GET", f"{ANTHROPIC_STORE}/memory_versions", ADMINS),
    Route("GET", f"{ANTHROPIC_STORE}/memory_versions/$version_id", ADMINS),
    Route("POST", f"{ANTHROPIC_STORE}/memory_versions/$version_id/redact", ADMINS),
]


class PopulatedAccount(Account):
    """An account with one resource of each type and one token of each kind."""

    def __init__(self, server):
        super().__init__(server)
        self.client = self.http()
        del self.client.headers["Authorization"]

        pair = {"identity_id": self.identity()["id"], "template_id": self.template()["id"]}
        store_id = self.store(metadata={"memloft.mountable": "true"})["id"]
        memory = self.memory(store_id, f"{self.name}.md")
        first_version_id = assert_status(self.forward.get(f"/memory_stores/{store_id}/memory_versions"))["first_id"]
        self.post(f"/memory_stores/{store_id}/memories/{memory['id']}", content="newer text")
        agent = assert_status(self.forward.post(f"{server.url}{NATIVE_PREFIX}/agents", json=pair))
        self.memory(agent["memory_store_id"], memory["path"])
        key = self.create_token("service-key")
        service_client = self.http(FORWARD_PREFIX, key)

        def issue_token(path_prefix=""):
            return assert_status(service_client.post(f"{path_prefix}/service_account_tokens"), 201)

        admin, revoked = issue_token(), issue_token()
        assert_status(service_client.post(f"/service_account_tokens/{revoked['auth_token_id']}/revoke"))
        self.ids = pair | {
            "store_id": store_id,
            "mounted_store_id": self.store(mount=pair)["id"],
            "own_store_id": agent["memory_store_id"],
            "memory_id": memory["id"],
            "path": memory["path"],
            "version_id": first_version_id,
            "token_id": admin["auth_token_id"],
        }
        self.tokens = {
            "none": None,
            "unknown": "pt-unknown",
            "revoked": revoked["access_token"],
            "personal": self.token,
            "admin": admin["access_token"],
            "identity": issue_token(f"/identities/{pair['identity_id']}")["access_token"],
            "other identity": issue_token(f"/identities/{self.identity()['id']}")["access_token"],
            "service key": key,
            "agent": agent["token"],
        }

    def headers(self, kind):
        auth_header = {"Authorization": f"Bearer {self.tokens[kind]}"} if self.tokens[kind] else {}
        return auth_header | {"Idempotency-Key": uuid.uuid4().hex}

    def call(self, route, kind, ids=None):
        path, body = route.fill(self.ids | (ids or {}))
        return self.client.request(route.method, path, params=route.query, json=body, headers=self.headers(kind))

    def state(self):
        """Return all Forward GET responses, read with the token `token_id` so that its revocation is detected."""
        read_routes = [route for route in ROUTES if route.method == "GET" and route.path.startswith(FORWARD_PREFIX)]
        return [assert_status(self.call(route, "admin")) for route in read_routes]
