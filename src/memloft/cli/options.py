"""The options and argument parsing that the commands with a client share."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Annotated, Any

import typer

from memloft.cli.connection import create_client
from memloft.cli.database import Data, DatabaseLocation, DatabaseUrl
from memloft.errors import Forbidden, Invalid, NotFound
lazy from memloft.cli.local_transport import DatabaseNotFound
lazy from memloft.client import Client, Point, Store

DEFAULT_NAME = "default"  # of an agent and of a user


def reject_empty_url(url: str | None) -> str | None:
    """An unset shell variable in `--url` must not select the default server or the local database."""
    if url == "":
        raise Invalid("--url is empty. Pass the server's URL, or omit the option.")
    return url


Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        envvar="MEMLOFT_URL",
        metavar="URL",
        callback=reject_empty_url,
        help="Default: the data directory's server, or its database.",
    ),
]
Token = Annotated[
    str | None,
    typer.Option("--token", envvar="MEMLOFT_TOKEN", metavar="TOKEN", help="Default: the data directory's admin token."),
]
StoreName = Annotated[str, typer.Argument(metavar="STORE", help="An ID, a unique name, or @AGENT[/USER].")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Skip the confirmation.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and change nothing.")]
Message = Annotated[str | None, typer.Option("--message", "-m", help="The commit message.")]

_POINT_HELP = "A seq, an age such as 2h, a date, or an RFC 3339 time."
At = Annotated[str | None, typer.Option(metavar="POINT", help=f"Read the state at this point. {_POINT_HELP}")]
Since = Annotated[str | None, typer.Option(metavar="POINT", help=_POINT_HELP)]
Until = Annotated[str | None, typer.Option(metavar="POINT", help=_POINT_HELP)]
Actor = Annotated[str | None, typer.Option(help="Only changes by this token, given by name or ID.")]
Run = Annotated[str | None, typer.Option(help="Only changes of this run.")]
Seq = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only this commit.")]
User = Annotated[str, typer.Option(metavar="ID", help="The user. Each user has a separate memory.")]
Label = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The actor name in history. Default: the agent's name.")
]

_STORE_ID = re.compile(r"memstore_[0-9a-z]{20}")
_SEQ = re.compile(r"\d{1,18}")
_AGE = re.compile(r"(\d{1,5}(?:\.\d+)?)([smhdw])")
_AGE_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Add the connection options to `command`, pass it a client as its first argument, and resolve its `store`."""

    def run_command(
        *, url: Url = None, token: Token = None, data: Data, database: DatabaseUrl = None, **arguments: Any
    ) -> None:
        with create_client(url, token, DatabaseLocation(data, database)) as client:
            if "store" in arguments:
                arguments["store"] = resolve_store_id(client, arguments["store"])
            command(client, **arguments)

    # Typer has no reusable option groups: it reads every option from one signature.
    _client, *command_parameters = inspect.signature(command, annotation_format=Format.FORWARDREF).parameters.values()
    *connection_parameters, _arguments = inspect.signature(run_command).parameters.values()
    run_command.__signature__ = inspect.Signature(command_parameters + connection_parameters)  # type: ignore[attr-defined]
    run_command.__name__, run_command.__doc__ = command.__name__, command.__doc__
    return run_command


def is_plain_name(name: str) -> bool:
    """Return whether `name` is a store's name, and neither an ID nor @AGENT."""
    return not name.startswith(("@", "memstore_"))


def resolve_store_id(client: Client, name: str) -> str:
    if _STORE_ID.fullmatch(name):
        return name
    if not name:
        raise Invalid("STORE is empty.")
    if not name.startswith("@"):
        try:
            return client.find_store(name)
        except DatabaseNotFound:
            raise
        except NotFound as error:
            raise NotFound(f"{error.message} See `memloft store list`. An agent's memory is @AGENT.") from None
    agent, slash, user = name[1:].partition("/")
    if slash and not user:
        raise Invalid(f"'{name}' has no user after its slash.")
    agent, user = agent or DEFAULT_NAME, user or DEFAULT_NAME
    try:
        store_ids = [match.memory_store_id for match in client.agents(agent=agent, user=user)]
    except Forbidden:  # an agent token cannot list agents
        workspace = client.workspace()
        store_ids = [workspace.stores[0].memory_store_id] if (workspace.agent, workspace.user) == (agent, user) else []
    if not (store_ids and store_ids[0]):
        raise NotFound(f"The agent '{agent}' has no memory of the user '{user}'. See `memloft agent list`.")
    return store_ids[0]


def format_agent_store_name(agent: str, user: str) -> str | None:
    """Return the @AGENT[/USER] form of STORE, or None if the agent's name contains a slash."""
    return None if "/" in agent else f"@{agent}" if user == DEFAULT_NAME else f"@{agent}/{user}"


def get_display_name(client: Client, store: Store) -> str:
    """All default stores have the same name, so they are displayed as @AGENT[/USER]."""
    owner = next(client.mounts(store.id), None) if store.system_managed else None
    return (owner and format_agent_store_name(owner.agent, owner.user)) or store.name


def parse_point(text: str | None, *, end_of_day: bool = False) -> Point | None:
    """A time without an offset is local. A date means the start of that day or, with `end_of_day`, its end."""
    if text is None:
        return None
    if _SEQ.fullmatch(text):
        return int(text)
    if age := _AGE.fullmatch(text):
        return datetime.now().astimezone() - timedelta(**{_AGE_UNITS[age[2]]: float(age[1])})
    try:
        timestamp = datetime.fromisoformat(text.upper())
        if end_of_day and len(text) == len("2027-01-31"):
            timestamp += timedelta(days=1, microseconds=-1)
        return timestamp.astimezone()
    except ValueError, OverflowError:
        raise Invalid(f"'{text}' is not a point in time. Try a seq, 2h, 2027-01-31 or 2027-01-31T09:00:00Z.") from None


def parse_span(since: str | None, until: str | None) -> dict[str, Any]:
    return {"since": parse_point(since), "until": parse_point(until, end_of_day=True)}
