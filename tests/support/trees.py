"""Creates and reads directory trees, as mappings of paths to bytes, and reads the omissions of a report."""

import json


def create_files(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def read_files(root):
    """Return the bytes of each regular file, except those of the sync state."""
    files = {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file() and not path.is_symlink()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(".memloft/")}


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def get_reasons_by_path(omissions):
    """Index a report's `skipped`, `held` or `ignored` list."""
    return {item["path"]: item["reason"] for item in omissions}


def get_skip_reasons(memloft, command, *args):
    """Run `command`, assert exit status 1, and return the reason for each skipped path."""
    result = memloft.run(command, *args, "--json")
    assert result.exit_code == 1, result.stderr
    return get_reasons_by_path(json.loads(result.stdout)["skipped"])
