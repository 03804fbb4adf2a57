"""The rules for a store's name and description, and store changes from a form, whose values may be stale."""

import re
from typing import NamedTuple

from memloft.core.accounts import lifecycle
from memloft.core.auth.authentication import Caller, lock_account
from memloft.core.auth.authorization import Permission
from memloft.core.storage import stores
from memloft.core.storage.stores import Store
from memloft.db import Transaction
from memloft.errors import Conflict, Invalid

MAX_NAME_CHARS = 1024
MAX_DESCRIPTION_CHARS = 16_384

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class StoreSettings(NamedTuple):
    """Line endings are LF."""

    name: str
    description: str


def validate_settings(name: str | None, description: str | None) -> None:
    """Raise `Invalid` for a blank name, a control character or excess length. None means that a field is absent."""
    if name is not None and not name.strip():
        raise Invalid("name must not be blank.", param="name")
    for param, text, max_chars in (
        ("name", name, MAX_NAME_CHARS),
        ("description", description, MAX_DESCRIPTION_CHARS),
    ):
        if text is None:
            continue
        if len(text) > max_chars:
            raise Invalid(f"{param} is {len(text)} characters; the limit is {max_chars}.", param=param)
        if _CONTROL_CHARACTER.search(text):
            raise Invalid(f"{param} must not contain control characters other than tab, LF and CR.", param=param)


def create_store(tx: Transaction, caller: Caller, settings: StoreSettings) -> Store:
    validate_settings(settings.name, settings.description)
    return stores.create_store(tx, caller, settings.name, settings.description)


def merge_settings(tx: Transaction, caller: Caller, store_id: str, base: StoreSettings, edited: StoreSettings) -> Store:
    """Apply the fields of `edited` that differ from `base`. Raise `Conflict` if one of them changed concurrently."""
    validate_settings(edited.name, edited.description)
    store = stores.lock_store(tx, caller, store_id, Permission.MANAGE_STORES)
    name = _merge_field("name", base.name, edited.name, store.name)
    description = _merge_field("description", base.description, edited.description, store.description)
    return stores.update_store(tx, caller, store_id, name=name, description=description)


def _merge_field(param: str, base: str, edited: str, stored: str) -> str:
    if edited == base:
        return stored
    if stored.replace("\r\n", "\n") not in (base, edited):
        raise Conflict(f"The store's {param} was changed after this page was loaded. Load the page again.", param=param)
    return edited


def delete_store(tx: Transaction, caller: Caller, store_id: str, *, confirmed_name: str) -> None:
    """Delete the store only if `confirmed_name` is its name. Differences in whitespace are ignored."""
    lock_account(tx, caller)
    store = stores.lock_store(tx, caller, store_id, Permission.MANAGE_STORES)
    if confirmed_name.split() != store.name.split():
        raise Invalid("That is not the store's name, so nothing was deleted.", param="name")
    lifecycle.delete_store(tx, caller, store_id, allow_archived=True)
