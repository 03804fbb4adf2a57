"""Erasing a user: their identities' personal fields, tokens, mounts and default stores."""

from memloft.core.accounts import identities, lifecycle, mounts
from memloft.core.auth import tokens
from memloft.core.auth.authentication import Caller, lock_account
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.erasure.preview import confirm_targets
from memloft.core.maintenance import scrub
from memloft.core.storage import idempotency, stores
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import NotFound
from memloft.model import Destroyed, Erased, ErasureRequest, Remaining


def erase_user(tx: Transaction, caller: Caller, external_id: str, request: ErasureRequest) -> Erased:
    """It covers every identity that has `external_id`, including deleted ones."""
    authorize(tx, caller, Permission.ERASE)
    if not request.dry_run:
        lock_account(tx, caller)
    identity_ids = identities.list_ids_including_deleted(tx, caller.account, external_id)
    if not identity_ids:
        raise NotFound("No user has or had this external ID.")
    default_stores: list[Store] = []
    mounted_store_ids: set[str] = set()
    for identity_id in identity_ids:
        default_stores += stores.list_default_stores(tx, caller.account, identity_id)
        mounted_store_ids.update(mounts.list_explicitly_mounted_store_ids(tx, identity_id))
    default_stores.sort(key=lambda store: store.id)
    erased = confirm_targets(
        request,
        [Destroyed("identity", identity_id) for identity_id in identity_ids]
        + [Destroyed("store", store.id, store.id, count=store.entry_count) for store in default_stores],
        [Remaining("mounted_store", store_id, store_id) for store_id in sorted(mounted_store_ids)],
    )
    if not request.dry_run:
        _destroy_user(tx, caller, identity_ids, default_stores)
    return erased


def _destroy_user(tx: Transaction, caller: Caller, identity_ids: list[str], default_stores: list[Store]) -> None:
    # Deleting a mount updates its store's row. A commit locks the store before that row, so this must too.
    for store in default_stores:
        stores.lock_store(tx, caller, store.id, Permission.ERASE)
    identities.erase_personal_fields(tx, identity_ids)
    for identity_id in identity_ids:
        mounts.delete_identity_mounts(tx, identity_id)
        tokens.delete_identity_tokens(tx, caller.account, identity_id)
        idempotency.clear_subject_responses(tx, caller.account, identity_id)
    for store in default_stores:
        lifecycle.delete_store(tx, caller, store.id, allow_archived=True)
    scrub.request_scrub(tx)
