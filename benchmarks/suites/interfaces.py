"""The latency of each operation through the Python client and the CLI, among 10,000 memories of 1 KB."""

from itertools import count

from benchmarks.drivers.native import write_files
from benchmarks.runner import time_call
from benchmarks.servers import run_memloft_server
from benchmarks.text_generator import TextGenerator
from memloft import Client


def run_suite(runner):
    text_generator, numbers = TextGenerator(), count()
    with run_memloft_server() as account, Client(account.server.url, account.token) as client:
        store = client.create_store("notes").id
        write_files(client, store, files := list(text_generator.generate_files(10_000)))
        path = files[0][0]
        connection_env = {"MEMLOFT_URL": client.url, "MEMLOFT_TOKEN": account.token}

        def bind_command(name, *args):
            return lambda: account.server.deployment.run(
                name, store, *args, env=connection_env, input="a\n", check=True
            )

        operations = {
            "read": (lambda: client.read(store, path), bind_command("cat", path)),
            "list": (lambda: list(client.files(store, path)), bind_command("ls", path)),
            "write": (lambda: client.put(store, f"new/{next(numbers)}", "a\n"), None),
            "append": (lambda: client.append(store, "log.md", "a\n"), bind_command("put", "log.md", "--append")),
            "history": (lambda: list(client.changes(store, path=path)), bind_command("log", path)),
            "search": (
                lambda: client.search(store, text_generator.generate_query()),
                bind_command("search", text_generator.generate_query()),
            ),
            "undo, previewed": (
                lambda: client.undo(store, path=path, dry_run=True),
                bind_command("undo", "--path", path, "--dry-run"),
            ),
        }
        for operation, calls in operations.items():
            for interface, call, trial_count in zip(("client", "command line"), calls, (50, 1), strict=True):
                if call and runner.is_selected(name := f"{operation}, {interface}"):
                    yield runner.measure_latency(name, lambda call=call: time_call(call)[0], trial_count)
