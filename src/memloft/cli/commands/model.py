"""The `model install` command."""

import signal
from typing import Annotated

import typer

from memloft.cli.output import Json, print_json, print_note
lazy from memloft.core.search import model_files, model_installation

app = typer.Typer(help="Install the embedding model that lets search match by meaning.", no_args_is_help=True)


@app.command("install")
def install_model(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME_OR_DIRECTORY",
            help="A Model2Vec model on Hugging Face, or its directory. The default is multilingual, a 530 MB download.",
        ),
    ] = None,
    if_missing: Annotated[bool, typer.Option("--if-missing", help="Do nothing if any model is installed.")] = False,
    json: Json = False,
) -> None:
    """Install a model in the user's cache directory, or in MEMLOFT_MODEL_DIR. Running servers use it immediately.

    Example: `memloft model install`
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the exception removes the partial installation
    source = model_files.DEFAULT_MODEL if source is None else source
    model_directory = model_files.get_model_directory()
    is_changed = model_installation.install_model(source, model_directory, if_missing=if_missing)
    if json:
        print_json({"directory": str(model_directory), "changed": is_changed})
    elif is_changed:
        print_note(f"Installed {source} in {model_directory}. Search now also matches by meaning.")
    elif not if_missing:
        print_note(f"{source} is already installed in {model_directory}.")
