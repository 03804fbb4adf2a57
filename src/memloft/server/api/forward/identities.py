"""Forward's routes for identities."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from memloft.core.accounts import identities, lifecycle
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.core.ids import get_time_us
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.server.api.forward.conventions import (
    Paged,
    PageQuery,
    api,
    render_page,
    require_not_blank,
    to_whole_seconds,
)
from memloft.server.api.wire import Flag, StoredObject, parse_flag
from memloft.text.limits import MAX_EXTERNAL_ID_CHARS

ExternalId = Annotated[str, Meta(min_length=1, max_length=MAX_EXTERNAL_ID_CHARS)]

_MAX_FILTER_IDS = 100


class IdentityEdit(Struct, kw_only=True):
    external_id: ExternalId | None = None
    name: Annotated[str, Meta(max_length=1024)] | None = None
    enabled: bool | None = None
    metadata: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        require_not_blank(self.external_id, "external_id")
        require_not_blank(self.name, "name")


class NewIdentity(IdentityEdit, kw_only=True):
    external_id: ExternalId


class IdentityQuery(PageQuery):
    id_prefix = identities.ID_PREFIX

    limit: Annotated[int, Meta(ge=1)] = 20  # this list clamps a larger limit, where the others reject it
    external_id: str = ""
    identity_ids: list[str] = []
    search: str = ""
    enabled: Flag | UnsetType = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        self.identity_ids = list({id.strip() for ids in self.identity_ids for id in ids.split(",")} - {""})
        if len(self.identity_ids) > _MAX_FILTER_IDS:
            raise Invalid(f"identity_ids takes at most {_MAX_FILTER_IDS} IDs.", param="identity_ids")


class ClearRequest(Struct):
    reason: str | None = None


class Identity(Struct):
    id: str
    external_id: str
    name: str
    enabled: bool
    metadata: StoredObject
    created_at: datetime
    updated_at: datetime
    identity_type: str = "normal"


class IdentityDeleted(Struct):
    id: str
    deleted: bool = True


class ClearSummary(Struct):
    resource_bindings_archived: int
    identity_owned_resources_archived: int
    identity_configs_archived: int = 0
    schedules_archived: int = 0
    schedule_runs_skipped: int = 0
    sessions_archived: int = 0


class IdentityCleared(Struct):
    identity_id: str
    completed_at: datetime
    summary: ClearSummary
    status: str = "completed"


def render_identity(identity: identities.Identity) -> Identity:
    return Identity(
        id=identity.id,
        external_id=identity.external_id,
        name=identity.name,
        enabled=identity.enabled,
        metadata=Raw(identity.metadata),
        created_at=to_whole_seconds(identity.created_at),
        updated_at=to_whole_seconds(identity.updated_at),
    )


@api.post("/identities", Permission.MANAGE_AGENTS)
def create_identity(tx: Transaction, caller: Caller, body: NewIdentity) -> Identity:
    enabled = body.enabled is not False
    return render_identity(
        identities.create_identity(tx, caller, body.external_id, body.name or "", enabled, body.metadata)
    )


@api.get("/identities", Permission.MANAGE_AGENTS)
def list_identities(tx: Transaction, caller: Caller, query: IdentityQuery) -> Paged[Identity]:
    page = identities.list_identities(
        tx,
        caller,
        query.page_request,
        external_id=query.external_id or None,
        ids=query.identity_ids,
        search=query.search,
        enabled=parse_flag(query.enabled),
    )
    return render_page(page, map(render_identity, page.items))


@api.get("/identities/{identity_id}", Permission.READ_IDENTITY)
def get_identity(tx: Transaction, caller: Caller, identity_id: str) -> Identity:
    return render_identity(identities.get_identity(tx, caller, identity_id))


@api.post("/identities/{identity_id}", Permission.MANAGE_AGENTS)
def update_identity(tx: Transaction, caller: Caller, identity_id: str, body: IdentityEdit) -> Identity:
    """`metadata` is merged, and an empty string removes its key."""
    return render_identity(
        identities.update_identity(tx, caller, identity_id, body.external_id, body.name, body.enabled, body.metadata)
    )


@api.post("/identities/{identity_id}/enable", Permission.MANAGE_AGENTS)
def enable_identity(tx: Transaction, caller: Caller, identity_id: str) -> Identity:
    return render_identity(identities.update_identity(tx, caller, identity_id, enabled=True))


@api.post("/identities/{identity_id}/disable", Permission.MANAGE_AGENTS)
def disable_identity(tx: Transaction, caller: Caller, identity_id: str) -> Identity:
    """The identity's tokens are rejected until it is enabled again."""
    return render_identity(identities.update_identity(tx, caller, identity_id, enabled=False))


@api.delete("/identities/{identity_id}", Permission.MANAGE_AGENTS)
def delete_identity(tx: Transaction, caller: Caller, identity_id: str) -> IdentityDeleted:
    lifecycle.delete_identity(tx, caller, identity_id)
    return IdentityDeleted(identity_id)


@api.post("/identities/{identity_id}/clear", Permission.MANAGE_AGENTS)
def clear_identity(tx: Transaction, caller: Caller, identity_id: str, body: ClearRequest) -> IdentityCleared:
    """Deletes the identity's mounts and archives its default stores."""
    cleared = lifecycle.clear_identity(tx, caller, identity_id)
    return IdentityCleared(
        identity_id,
        to_whole_seconds(get_time_us()),
        ClearSummary(cleared.deleted_mount_count, cleared.archived_store_count),
    )
