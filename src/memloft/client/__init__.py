"""The typed Python client. Only `blocking` performs network I/O."""

from memloft.client.blocking import Client
from memloft.client.hits import Hits
from memloft.client.routes import Point
from memloft.model import Store

__all__ = ["Client", "Hits", "Point", "Store"]
