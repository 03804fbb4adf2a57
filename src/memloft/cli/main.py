"""The command tree, and the conversion of errors to a message and an exit status."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from memloft import __version__
from memloft.cli.commands import (
    agents,
    backup,
    console,
    directories,
    erase,
    files,
    grep,
    history,
    mcp,
    migrate,
    model,
    search,
    serve,
    stores,
    tokens,
    undo,
)
from memloft.cli.output import print_note
from memloft.errors import MemloftError

_HELP_SECTIONS = {
    "Server and database": "serve console token backup restore check migrate model",
    "Memories": "store ls cat put rm mv search grep",
    "History": "log diff undo erase",
    "Directories": "import export sync",
    "Agents": "agent mcp",
}


class _SectionedGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _HELP_SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:7}", self.commands[name].get_short_help_str(200)) for name in names.split()]
                )


# Rich's help would show each flag as taking a <bool>.
app = typer.Typer(cls=_SectionedGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_COMMANDS: list[Callable[..., None]] = [
    *(serve.serve, console.console, backup.backup, backup.restore, backup.check, migrate.migrate, mcp.mcp),
    *(files.ls, files.cat, files.put, files.rm, files.mv, search.search, grep.grep),
    *(history.log, history.diff, undo.undo, erase.erase, directories.import_, directories.export, directories.sync),
]
for _command in _COMMANDS:
    app.command(_command.__name__.rstrip("_"))(_command)
app.add_typer(stores.app, name="store")
app.add_typer(agents.app, name="agent")
app.add_typer(tokens.app, name="token")
app.add_typer(model.app, name="model")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"memloft {__version__}")
        raise typer.Exit


@app.callback()
def memloft(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """A self-hosted memory server for AI agents. Start with `memloft mcp` or `memloft serve`."""


def main(args: list[str] | None = None) -> None:
    try:
        sys.exit(app(args, prog_name="memloft", standalone_mode=False))
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        message, command = error.format_message(), context.command_path if context else "memloft"
        print_note(
            message
            if message.startswith("Usage:")
            else f"memloft: {message.removesuffix('.')}. See '{command} --help'."
        )
        sys.exit(error.exit_code)
    except typer.Abort:
        print_note("memloft: Nothing was changed.")
        sys.exit(1)
    except MemloftError as error:
        print_note(f"memloft: {error.message}")
        sys.exit(1)
    except OSError as error:
        print_note(f"memloft: {error.filename}: {error.strerror}." if error.filename else f"memloft: {error}")
        sys.exit(1)
