"""Records this version's database, backup, sync state and API responses in `VERSION.tar.xz`."""

import json
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from memloft import __version__
from tests.support.account import Account, assert_status
from tests.support.commands import CommandRunner
from tests.support.deployment import Deployment


def read_all_records(account):
    """Return every record and every version's content, from the Forward API, whose response format is stable."""

    def list_items(path):
        return assert_status(account.forward.get(path, params={"limit": 100}))["data"]

    records = {path: list_items(path) for path in ("/memory_stores", "/identities", "/templates")}
    for store in records["/memory_stores"]:
        for path in (f"/memory_stores/{store['id']}/{kind}" for kind in ("memories", "memory_versions")):
            records[path] = [assert_status(account.forward.get(f"{path}/{item['id']}")) for item in list_items(path)]
        with account.client() as client:
            records[store["id"]] = [
                [change.seq, change.actor.name, change.run, change.message, change.erased]
                for change in client.changes(store["id"])
            ]
    return records


def populate_account(account):
    store = account.store("notes", description="A bit of everything", metadata={"team": "red"})["id"]
    account.memory(store, "茶/绿.md", "\ufeff绿茶\r\n", metadata={"source": "chat"})
    with account.client(run="first") as client:
        for line in ("one\n", "two\n", "three\n"):
            client.append(store, "log.md", line)
        draft = client.put(store, "draft.md", "redacted later").changes[0]
        client.put(store, "draft.md", "key erased-later")
        client.move(store, "draft.md", "final.md")
        account.post(f"/memory_stores/{store}/memory_versions/{draft.version_id}/redact")
        client.erase(text="erased-later")
        client.put(store, "gone.md", "")
        client.delete(store, "gone.md")
        client.put(client.add_agent("coder", "ada", mounts=[store]).memory_store_id, "MEMORY.md", "- nothing yet\n")
        client.archive_store(client.create_store("archived").id)


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with TemporaryDirectory() as name, closing(Deployment(root := Path(name))) as deployment:
        account = Account(deployment.serve(), "default")
        populate_account(account)
        CommandRunner(account)("sync", "notes", root / "folder")
        (root / "reads.json").write_text(json.dumps(read_all_records(account)), "utf-8")
        deployment.run("backup", root / "memloft.backup", check=True)
        account.server.stop()
        with tarfile.open(Path(__file__).with_name(f"{__version__}.tar.xz"), "w:xz") as archive:
            for file in (deployment.data / "memloft.db", root / "memloft.backup", root / "folder", root / "reads.json"):
                archive.add(file, file.name, filter=remove_owner)


if __name__ == "__main__":
    main()
