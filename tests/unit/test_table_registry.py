"""The table registry agrees with the schema, and the core's SQL with the registry and the driver contract."""

import ast
import re
from pathlib import Path

import memloft.core
from memloft.cli.database import DatabaseLocation
from memloft.db.tables import EXPIRING_TABLES, STORE_TABLES, TABLES

CORE = Path(memloft.core.__file__).parent
TABLE_REFERENCE = re.compile(r"\b(DELETE FROM|INTO|UPDATE|FROM|JOIN)\s+(\w+)")
WRITING_FUNCTIONS = {"insert_rows", "upsert_record"}

# (module, table): why the module accesses a table that another package owns.
CROSS_PACKAGE_READS = {
    ("auth/authentication.py", "identities"): "one statement checks the token and that its identity is enabled",
    ("auth/authorization.py", "mounts"): "a mount is what gives an agent access to a store",
    ("accounts/mounts.py", "stores"): "one statement lists an agent's mounts with their stores",
    ("maintenance/backup.py", "stores"): "a backup omits deleted stores and their rows",
    ("maintenance/purge.py", "stores"): "the purge finds the deleted stores",
    **{
        ("maintenance/integrity.py", table): "the check verifies these tables independently of the code that wrote them"
        for table in ("stores", "mounts", "memories", "versions", "commits", "reversions")
    },
}
CROSS_PACKAGE_WRITES = {
    ("maintenance/purge.py", "stores"): "a store's row is deleted last, after its rows in the registered tables",
}


def walk_core():
    for file in sorted(CORE.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            yield file.relative_to(CORE).as_posix(), node


def is_string(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def find_table_accesses():
    """Yield (module, table, is_write) for each table that a string names. The registry's generic SQL names none."""
    for module, node in walk_core():
        if is_string(node):
            for keyword, table in TABLE_REFERENCE.findall(node.value):
                yield module, table, keyword not in ("FROM", "JOIN")
        elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in WRITING_FUNCTIONS:
            yield from ((module, argument.value, True) for argument in node.args if is_string(argument))


def find_matches(pattern):
    return [(module, node.lineno) for module, node in walk_core() if is_string(node) and re.search(pattern, node.value)]


def test_the_registry_describes_every_table_of_the_schema(deployment):
    columns = DatabaseLocation(deployment.data, deployment.database_url).write(lambda tx: tx.describe_tables())

    def find_tables_with(column):
        return {table for table in columns if column in columns[table]}

    assert columns.keys() == TABLES.keys()
    assert find_tables_with("store") == STORE_TABLES.keys()
    assert find_tables_with("expires_at") == EXPIRING_TABLES.keys()
    assert find_tables_with("account") == {name for name, table in TABLES.items() if table.scope == "account"}
    for name, table in TABLES.items():
        if isinstance(table.scope, str):
            assert table.scope in columns[name]


def test_each_table_is_queried_by_the_package_that_owns_it():
    foreign_accesses = [
        (module, table, is_write)
        for module, table, is_write in find_table_accesses()
        if table in TABLES and TABLES[table].owner != module.partition("/")[0]
    ]
    assert {(module, table) for module, table, is_write in foreign_accesses if not is_write} == {*CROSS_PACKAGE_READS}
    assert {(module, table) for module, table, is_write in foreign_accesses if is_write} == {*CROSS_PACKAGE_WRITES}


def test_every_insert_names_its_columns():
    assert find_matches(r"INSERT INTO \w+\s+(VALUES|SELECT)") == []


def test_every_limit_above_one_is_hidden_from_the_postgres_planner():
    assert find_matches(r"\bLIMIT (?!1\b|\(SELECT )") == []
