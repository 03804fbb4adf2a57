"""A directory that a test syncs with a store through `memloft sync`."""

import json

from tests.support.trees import create_files, read_files


class SyncedDirectory:
    def __init__(self, memloft, store, root, *options):
        self.memloft, self.root = memloft, root
        self.command = ["sync", store, root, *options]

    def write(self, texts):
        create_files(self.root, texts)

    def read(self, path):
        """Return None if the file does not exist."""
        try:
            return (self.root / path).read_bytes().decode()
        except FileNotFoundError:
            return None

    def read_texts(self):
        return {path: data.decode() for path, data in read_files(self.root).items() if not path.startswith(".")}

    def read_state_bytes(self):
        return b"".join(file.read_bytes() for file in sorted((self.root / ".memloft").rglob("*")) if file.is_file())

    def sync(self, *options):
        """Run a sync, assert that its exit status matches its report, and return the report's non-empty fields."""
        result = self.memloft.run(*self.command, *options, "--json")
        assert result.stdout, result.stderr
        report = json.loads(result.stdout)
        assert result.exit_code == report["incomplete"], result.stderr
        assert (
            bool(report["held"]) <= report["incomplete"] <= any(report[key] for key in ("held", "skipped", "ignored"))
        )
        return {
            name: value
            for name, value in report.items()
            if value and name not in ("unchanged", "ignored", "incomplete")
        }
