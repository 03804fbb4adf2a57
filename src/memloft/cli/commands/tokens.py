"""`token create`, `token list` and `token revoke`, which open the database directly."""

from typing import Annotated, Literal

import typer

from memloft import local_files
from memloft.cli.database import Data, DatabaseLocation, DatabaseUrl
from memloft.cli.output import Json, print_json, print_note, print_table
from memloft.errors import Invalid
lazy from memloft.core.auth import tokens
lazy from memloft.core.auth.tokens import TokenRecord
lazy from memloft.model import to_datetime

app = typer.Typer(help="Create, list and revoke tokens, directly in the database.", no_args_is_help=True)


def _render_token(token: TokenRecord) -> dict[str, object]:
    return {
        "id": token.id,
        "account": token.account,
        "kind": token.kind,
        "name": token.name,
        "created_by": token.created_by,
        "expires_at": token.expires_at and to_datetime(token.expires_at),
    }


@app.command("create")
def create_token(
    data: Data,
    database: DatabaseUrl = None,
    account: Annotated[str, typer.Option(metavar="NAME", help="The account; a new name creates one.")] = "default",
    name: Annotated[str | None, typer.Option(metavar="LABEL", help="The actor name in history.")] = None,
    kind: Annotated[Literal["admin", "service-key"], typer.Option(help="A service key only mints tokens.")] = "admin",
    save: Annotated[bool, typer.Option("--save", help="Also write it to admin-token in the data directory.")] = False,
    json: Json = False,
) -> None:
    """Create a token and print its secret, which cannot be shown again.

    Example: `memloft token create --account acme --name backend`
    """
    if save and kind != "admin":
        raise Invalid("Only an admin token can be saved as admin-token. Omit --save.")
    location = DatabaseLocation(data, database)
    is_new_database = not (database or local_files.get_database_path(data).exists())
    token, secret = location.write(lambda tx: tokens.issue_token(tx, account, kind, kind if name is None else name))
    if json:
        print_json(_render_token(token) | {"token": secret})
    else:
        print(secret)
    if is_new_database:
        print_note(f"There was no database in {data}, so this token is for a new one there.")
    if save:
        location.save_token(secret)
        print_note(f"Saved to {local_files.get_token_path(data)}")


@app.command("list")
def list_tokens(
    data: Data,
    database: DatabaseUrl = None,
    account: Annotated[str | None, typer.Option(metavar="NAME", help="Only this account's tokens.")] = None,
    json: Json = False,
) -> None:
    """List the tokens that are neither revoked nor expired.

    Example: `memloft token list --account acme`
    """
    all_tokens = DatabaseLocation(data, database).read(tokens.list_tokens_of_all_accounts)
    rows = [_render_token(token) for token in all_tokens if account in (None, token.account)]
    if json:
        print_json(rows)
    else:
        print_table(["ID", "Account", "Kind", "Name", "Issued by", "Expires"], (list(row.values()) for row in rows))


@app.command("revoke")
def revoke_token(
    data: Data, id: Annotated[str, typer.Argument(help="From `memloft token list`.")], database: DatabaseUrl = None
) -> None:
    """Revoke a token. Every server rejects it immediately.

    Example: `memloft token revoke tok_0665f2a1b3c4d5e6f708`
    """
    DatabaseLocation(data, database).write(lambda tx: tokens.revoke_token_in_any_account(tx, id), create=False)
    print_note(f"Revoked {id}")
