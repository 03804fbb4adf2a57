"""Forward's routes for mounts."""

from datetime import datetime

from msgspec import Struct

from memloft.core.accounts import mounts
from memloft.core.accounts.mounts import AgentKey
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.db import Transaction
from memloft.server.api.forward.conventions import api, to_whole_seconds
from memloft.server.api.forward.stores import MountRequest, RequiredId, Status, get_status

_MOUNTS = "/identities/{identity_id}/templates/{template_id}/memory_stores"


class NewMount(MountRequest):
    memory_store_id: RequiredId


class Mount(Struct):
    memory_store_id: str
    identity_id: str
    template_id: str
    access: mounts.Access
    system_managed: bool
    name: str
    status: Status
    entry_count: int
    created_at: datetime


class Mounts(Struct):
    data: list[Mount]
    has_more: bool = False


class MountDeleted(Struct, tag="memory_store_binding_deleted"):
    id: str
    deleted: bool = True


def render_mount(agent: AgentKey, mount: mounts.Mount) -> Mount:
    return Mount(
        memory_store_id=mount.store.id,
        identity_id=agent.identity_id,
        template_id=agent.template_id,
        access=mount.access,
        system_managed=mount.is_default,
        name=mount.store.name,
        status=get_status(mount.store),
        entry_count=mount.store.entry_count,
        created_at=to_whole_seconds(mount.created_at),
    )


@api.post(_MOUNTS, Permission.MANAGE_MOUNTS)
def mount_store(tx: Transaction, caller: Caller, identity_id: str, template_id: str, body: NewMount) -> Mount:
    agent = AgentKey(identity_id, template_id)
    return render_mount(agent, mounts.mount_store(tx, caller, agent, body.memory_store_id))


@api.get(_MOUNTS, Permission.MANAGE_MOUNTS)
def list_mounts(tx: Transaction, caller: Caller, identity_id: str, template_id: str) -> Mounts:
    agent = AgentKey(identity_id, template_id)
    return Mounts([render_mount(agent, mount) for mount in mounts.list_mounts(tx, caller, agent)])


@api.delete(_MOUNTS + "/{store_id}", Permission.MANAGE_MOUNTS)
def unmount_store(tx: Transaction, caller: Caller, identity_id: str, template_id: str, store_id: str) -> MountDeleted:
    mounts.unmount_store(tx, caller, AgentKey(identity_id, template_id), store_id)
    return MountDeleted(store_id)
