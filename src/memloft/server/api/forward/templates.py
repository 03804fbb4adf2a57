"""Forward's routes for templates."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from memloft.core import json_columns
from memloft.core.accounts import templates
from memloft.core.auth.authentication import Caller
from memloft.core.auth.authorization import Permission
from memloft.db import Transaction
from memloft.errors import Invalid
from memloft.server.api.forward.conventions import (
    Paged,
    PageQuery,
    api,
    render_page,
    require_not_blank,
    to_whole_seconds,
)
from memloft.server.api.forward.stores import Status

_REPOSITORY_SECRETS = frozenset({"authorization_token", "token"})

Name = Annotated[str, Meta(min_length=1, max_length=templates.MAX_NAME_CHARS)]
Description = Annotated[str, Meta(max_length=2048)]
JsonObject = dict[str, Any]


class ModelConfig(Struct):
    id: Annotated[str, Meta(min_length=1)]
    effort: str | UnsetType | None = UNSET
    context_window: int | UnsetType | None = UNSET


Model = Annotated[str, Meta(min_length=1)] | ModelConfig


class Naming(Struct, kw_only=True):
    name: Name | None = None
    description: Description | None = None

    def __post_init__(self) -> None:
        require_not_blank(self.name, "name")


class TemplateEdit(Naming, kw_only=True):
    """`null` clears the fields that can be unset, and leaves the others as they are."""

    metadata: JsonObject | None = None
    model: Model | None = None
    system: Annotated[str, Meta(max_length=100_000)] | None = None
    tools: Annotated[list[Any], Meta(max_length=128)] | None = None
    mcp_servers: Annotated[list[Any], Meta(max_length=20)] | None = None
    skills: Annotated[list[Any], Meta(max_length=20)] | None = None
    managed_tool_config: JsonObject | None = None
    environment_id: str | UnsetType | None = UNSET
    vaults: JsonObject | UnsetType | None = UNSET
    files: JsonObject | UnsetType | None = UNSET
    github_repositories: Annotated[dict[str, JsonObject], Meta(max_length=20)] | UnsetType | None = UNSET
    environment_variables: JsonObject | str | UnsetType | None = UNSET
    multiagent: JsonObject | UnsetType | None = UNSET
    max_tool_rounds: int | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.environment_variables, str | dict):
            self.environment_variables = _to_string_map(self.environment_variables)
        if isinstance(self.github_repositories, dict):
            self.github_repositories = {
                name: {key: value for key, value in repository.items() if key not in _REPOSITORY_SECRETS}
                for name, repository in self.github_repositories.items()
            }

    def build_document(self) -> JsonObject:
        """The fields that were sent, except those that have a column of their own."""
        return {
            field.name: msgspec.to_builtins(value)
            for field in msgspec.structs.fields(TemplateEdit)
            if field.name not in ("name", "description", "metadata")
            and (value := getattr(self, field.name)) is not field.default
        }


class NewTemplate(TemplateEdit, kw_only=True):
    name: Name
    model: Model
    environment_id: Annotated[str, Meta(min_length=1)]


def _to_string_map(variables: str | JsonObject) -> JsonObject:
    if isinstance(variables, dict):
        return {
            name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
            for name, value in variables.items()
        }
    lines = [line.strip().partition("=") for line in variables.split("\n") if line.strip()]
    if not all(name and equals for name, equals, _ in lines):
        raise Invalid("Each line of environment_variables must be NAME=value.", param="environment_variables")
    return {name.rstrip(): value for name, _, value in lines}


class TemplateQuery(PageQuery):
    id_prefix = templates.ID_PREFIX

    status: Status = "active"


class Template(Struct, tag="template"):
    id: str
    name: str
    description: str
    status: Status
    metadata: JsonObject
    created_at: datetime
    updated_at: datetime
    model: str | JsonObject = ""
    environment_id: str | None = None
    system: str = ""
    tools: list[Any] = []
    mcp_servers: list[Any] = []
    skills: list[Any] = []
    vaults: JsonObject = {}
    files: JsonObject = {}
    github_repositories: JsonObject = {}
    environment_variables: dict[str, str] = {}
    multiagent: JsonObject | None = None
    managed_tool_config: JsonObject | None = None
    max_tool_rounds: int | None = None


def render_template(template: templates.Template) -> Template:
    return Template(
        id=template.id,
        name=template.name,
        description=template.description,
        status="archived" if template.archived_at else "active",
        metadata=json_columns.decode_object(template.metadata),
        created_at=to_whole_seconds(template.created_at),
        updated_at=to_whole_seconds(template.updated_at),
        **json_columns.decode_object(template.document),
    )


@api.post("/templates", Permission.MANAGE_AGENTS)
def create_template(tx: Transaction, caller: Caller, body: NewTemplate) -> Template:
    document = {name: value for name, value in body.build_document().items() if value is not None}
    return render_template(
        templates.create_template(tx, caller, body.name, body.description or "", body.metadata, document)
    )


@api.get("/templates", Permission.MANAGE_AGENTS)
def list_templates(tx: Transaction, caller: Caller, query: TemplateQuery) -> Paged[Template]:
    page = templates.list_templates(tx, caller, query.page_request, archived=query.status == "archived")
    return render_page(page, map(render_template, page.items))


@api.get("/templates/{template_id}", Permission.MANAGE_AGENTS)
def get_template(tx: Transaction, caller: Caller, template_id: str) -> Template:
    return render_template(templates.get_template(tx, caller, template_id))


@api.post("/templates/{template_id}", Permission.MANAGE_AGENTS)
def update_template(tx: Transaction, caller: Caller, template_id: str, body: TemplateEdit) -> Template:
    return render_template(
        templates.update_template(
            tx, caller, template_id, body.name, body.description, body.metadata, body.build_document()
        )
    )


@api.post("/templates/{template_id}/archive", Permission.MANAGE_AGENTS)
def archive_template(tx: Transaction, caller: Caller, template_id: str) -> Template:
    return render_template(templates.archive_template(tx, caller, template_id))


@api.post("/templates/{template_id}/clone", Permission.MANAGE_AGENTS)
def clone_template(tx: Transaction, caller: Caller, template_id: str, body: Naming) -> Template:
    return render_template(templates.clone_template(tx, caller, template_id, body.name, body.description))
