"""The operations that the vendor and etcd drivers share, keyed by row name."""

from functools import partial

OPERATIONS = {
    "empty handler": lambda driver: driver.call_empty_handler,
    "get": lambda driver: driver.get,
    "list of 20": lambda driver: partial(driver.list, limit=20),
    "list of 100": lambda driver: partial(driver.list, limit=100),
    "conditional update": lambda driver: driver.update,
    "durable create": lambda driver: driver.create,  # last, because it grows the store
}
