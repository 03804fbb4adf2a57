"""Templates: definitions of agents. memloft runs no agent, so their settings are stored as one opaque `document`."""

import secrets
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from memloft.core import json_columns
from memloft.core.auth.authentication import Caller, lock_account
from memloft.core.auth.authorization import Permission, authorize
from memloft.core.ids import generate_id, get_time_us, next_timestamp_us
from memloft.core.queries import Page, PageRequest, fetch_page, upsert_record
from memloft.db import Transaction
from memloft.errors import Archived, Conflict, NotFound

ID_PREFIX = "tmpl_"
MAX_NAME_CHARS = 256

_ID_DIGITS = 24


class Template(Struct):
    id: str
    name: str
    description: str
    created_at: int
    updated_at: int
    archived_at: int | None
    metadata: str
    document: str


_SELECT = f"SELECT {', '.join(Template.__struct_fields__)} FROM templates WHERE account = ?"


def get_template(tx: Transaction, caller: Caller, template_id: str) -> Template:
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    return load_template(tx, caller.account, template_id)


def list_templates(tx: Transaction, caller: Caller, request: PageRequest, *, archived: bool) -> Page[Template]:
    """Newest first: either the archived or the active ones."""
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    select = f"{_SELECT} AND archived_at IS {'NOT NULL' if archived else 'NULL'}"
    return fetch_page(tx, Template, select, (caller.account,), request)


def create_template(
    tx: Transaction,
    caller: Caller,
    name: str,
    description: str = "",
    metadata: Mapping[str, Any] | None = None,
    document: Mapping[str, Any] | None = None,
) -> Template:
    authorize(tx, caller, Permission.MANAGE_AGENTS)
    lock_account(tx, caller)
    return insert_template(tx, caller.account, name, description, metadata, document)


def clone_template(
    tx: Transaction, caller: Caller, template_id: str, name: str | None, description: str | None
) -> Template:
    """Without a `name`, the copy is named after its source, with a random suffix."""
    source = get_template(tx, caller, template_id)
    suffix = f" Copy {secrets.token_hex(3)}"
    return create_template(
        tx,
        caller,
        name or source.name[: MAX_NAME_CHARS - len(suffix)] + suffix,
        source.description if description is None else description,
        json_columns.decode_object(source.metadata),
        json_columns.decode_object(source.document),
    )


def update_template(
    tx: Transaction,
    caller: Caller,
    template_id: str,
    name: str | None,
    description: str | None,
    metadata: Mapping[str, Any] | None,
    document: Mapping[str, Any],
) -> Template:
    """Change the fields that are not None. `metadata` and `document` are merged by their top-level keys."""
    template = _begin_update(tx, caller, template_id)
    template.name = name or template.name
    template.description = template.description if description is None else description
    template.metadata = json_columns.merge_object(template.metadata, metadata)
    template.document = json_columns.merge_object(template.document, document)
    return _save_template(tx, caller.account, template)


def archive_template(tx: Transaction, caller: Caller, template_id: str) -> Template:
    template = _begin_update(tx, caller, template_id)
    template.archived_at = template.updated_at
    return _save_template(tx, caller.account, template)


def _begin_update(tx: Transaction, caller: Caller, template_id: str) -> Template:
    """Lock the account, and return the active template with a new `updated_at`."""
    lock_account(tx, caller)
    template = get_template(tx, caller, template_id)
    if template.archived_at:
        raise Archived(f"Template '{template_id}' is archived.")
    template.updated_at = max(get_time_us(), template.updated_at)
    return template


# The functions below are for calling code that has authorized the request and, for a write, locked the account.


def load_template(tx: Transaction, account: str, template_id: str) -> Template:
    row = tx.fetch_one(f"{_SELECT} AND id = ?", (account, template_id))
    if row is None:
        raise NotFound.for_id("Template", template_id)
    return Template(*row)


def load_active_template(tx: Transaction, account: str, template_id: str) -> Template:
    """An archived template counts as not found."""
    template = load_template(tx, account, template_id)
    if template.archived_at:
        raise NotFound(f"Template '{template_id}' is archived.")
    return template


def find_template(tx: Transaction, account: str, name: str) -> Template | None:
    """The active template with that name."""
    row = tx.fetch_one(f"{_SELECT} AND name = ? AND archived_at IS NULL", (account, name))
    return Template(*row) if row else None


def insert_template(
    tx: Transaction,
    account: str,
    name: str,
    description: str = "",
    metadata: Mapping[str, Any] | None = None,
    document: Mapping[str, Any] | None = None,
) -> Template:
    created_at = next_timestamp_us()
    template = Template(
        id=generate_id(ID_PREFIX, created_at, _ID_DIGITS),
        name=name,
        description=description,
        created_at=created_at,
        updated_at=created_at,
        archived_at=None,
        metadata=json_columns.encode_object(metadata),
        document=json_columns.encode_object(document),
    )
    return _save_template(tx, account, template)


def _save_template(tx: Transaction, account: str, template: Template) -> Template:
    if (other := find_template(tx, account, template.name)) and other.id != template.id:
        raise Conflict("Another active template has this name.", param="name")
    upsert_record(tx, "templates", template, account=account)
    return template
