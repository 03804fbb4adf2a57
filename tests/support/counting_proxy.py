"""A TCP proxy on loopback that counts round trips to a database, and can delay each."""

import selectors
import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class CountingProxy(ThreadingTCPServer):
    """`url` connects to `database_url` through the proxy. A round trip is all client data up to the next response."""

    daemon_threads = True

    def __init__(self, database_url, delay_seconds=0):
        super().__init__(("127.0.0.1", 0), _RelayHandler)
        self.database_port = urlsplit(database_url).port
        self.url = database_url.replace(f":{self.database_port}/", f":{self.server_address[1]}/")
        self.delay_seconds = delay_seconds
        self.round_trips = 0
        self.counter_lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _RelayHandler(BaseRequestHandler):
    def handle(self):
        client, proxy = self.request, self.server
        with (
            suppress(ConnectionError),
            socket.create_connection(("127.0.0.1", proxy.database_port)) as database,
            selectors.DefaultSelector() as selector,
        ):
            for source, target in (client, database), (database, client):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(source, selectors.EVENT_READ, target)
            last_sender = database
            while True:
                for ready, _ in selector.select():
                    sender, receiver = ready.fileobj, ready.data
                    if not (data := sender.recv(2**16)):
                        return
                    if sender is client and last_sender is database:
                        with proxy.counter_lock:
                            proxy.round_trips += 1
                        time.sleep(proxy.delay_seconds)
                    last_sender = sender
                    receiver.sendall(data)
