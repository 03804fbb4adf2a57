"""Two directories and a store converge under random edits, renames, deletions and interrupted syncs."""

import os
import random
from contextlib import contextmanager, suppress
from itertools import count

import httpx
import pytest

from memloft import MemloftError
from tests.support.commands import CommandRunner

PATHS = ["a.md", "b.md", "plan", "plan/v1.md", "plan/v2.md", "笔记/c.md", "笔记"]
SEEDS = sorted({36, *range(int(os.environ.get("SYNC_SEEDS", 4)))})  # 36 crashes in the middle of a rename


class SimulatedCrash(BaseException):
    pass


@contextmanager
def crash_after(effect_count):
    """Raise `SimulatedCrash` after `effect_count` requests, renames and unlinks."""
    call_counter = count(1)

    def wrap_with_crash(function):
        def call(*args, **options):
            result = function(*args, **options)
            if next(call_counter) >= effect_count:
                raise SimulatedCrash
            return result

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(SimulatedCrash):
        for owner, name in [(os, "rename"), (os, "unlink"), (httpx.Client, "send")]:
            patch.setattr(owner, name, wrap_with_crash(getattr(owner, name)))
        yield


class DirectorySide:
    def __init__(self, root):
        self.root = root
        root.mkdir()

    def read_texts(self):
        files = {str(file.relative_to(self.root)): file for file in self.root.rglob("*") if file.is_file()}
        return {path: file.read_text() for path, file in files.items() if "/." not in f"/{path}"}

    def put(self, path, text):
        self._prepare_path(path).write_text(text)

    def move(self, path, destination):
        (self.root / path).rename(self._prepare_path(destination))

    def delete(self, path):
        (self.root / path).unlink()

    def _prepare_path(self, path):
        file = self.root / path
        if file.is_dir():
            file.rmdir()
        file.parent.mkdir(exist_ok=True)
        return file


class StoreSide:
    def __init__(self, client):
        self.client, self.id = client, client.create_store("notes").id

    def read_texts(self):
        return {file.path: file.content for file in self.client.files(self.id, content=True)}

    def put(self, path, text):
        self.client.put(self.id, path, text)

    def move(self, path, destination):
        self.client.move(self.id, path, destination)

    def delete(self, path):
        self.client.delete(self.id, path)


def apply_random_edit(side, rng, line, expected_lines):
    """Update `expected_lines`, the lines that were written and not deleted since, to match the edit."""
    texts = side.read_texts()
    path = rng.choice(sorted({*PATHS, *texts}))
    old_lines = texts.get(path, "").splitlines(keepends=True)
    action = rng.choice(["append", "append", "replace", "move", "delete"]) if old_lines else "append"
    with suppress(OSError, MemloftError):  # a file and a directory would have the same path
        if action == "move":
            side.move(path, rng.choice([candidate for candidate in PATHS if candidate not in texts]))
        elif action == "delete":
            side.delete(path)
            expected_lines -= set(old_lines)
        else:
            index = rng.randrange(len(old_lines)) if action == "replace" else len(old_lines)
            side.put(path, "".join([*old_lines[:index], line, *old_lines[index + 1 :]]))
            expected_lines -= set(old_lines[index : index + 1])
            expected_lines.add(line)


@pytest.mark.parametrize("seed", SEEDS)
def test_all_sides_converge_and_lose_no_line(account, tmp_path, seed):
    rng, memloft, expected_lines = random.Random(seed), CommandRunner(account), set()
    with account.client() as client:
        store, directories = StoreSide(client), [DirectorySide(tmp_path / name) for name in "ab"]

        def sync(directory):
            return memloft.json("sync", store.id, directory.root, "--allow-deletes")

        for step in range(70):
            if (choice := rng.random()) < 0.75:
                apply_random_edit(rng.choice([store, *directories]), rng, f"line {step}\n", expected_lines)
            elif choice < 0.9:
                sync(rng.choice(directories))
            else:
                with crash_after(rng.randint(1, 6)):
                    sync(rng.choice(directories))
        reports = [sync(directory) for directory in directories * 2]

        assert directories[0].read_texts() == directories[1].read_texts() == store.read_texts(), reports
        assert expected_lines <= {
            line for text in store.read_texts().values() for line in text.splitlines(keepends=True)
        }
