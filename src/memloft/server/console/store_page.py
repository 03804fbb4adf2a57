"""What all pages of one store have in common."""

from functools import partial

from memloft.core.accounts import mounts
from memloft.core.auth.authorization import Permission
from memloft.core.storage import stores
from memloft.db import Transaction
from memloft.server.console.request import ConsoleRequest


class StorePage:
    """Starts a snapshot and loads the store. `render` passes it and its owner to the template, for the heading."""

    def __init__(self, tx: Transaction, request: ConsoleRequest, store_id: str, permission: Permission) -> None:
        tx.snapshot()
        self.store = stores.get_store(tx, request.caller, store_id, permission)
        owner = mounts.find_store_owners(tx, [self.store]).get(store_id)
        self.render = partial(request.render, store=self.store, owner=owner)
