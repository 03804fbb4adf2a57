"""Properties of every page: it is accessible, translated, and safe from what memories contain."""

import io
import re
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from babel.messages import extract, mofile, pofile
from playwright.sync_api import expect

from memloft import Client, Put
from memloft.server import console
from tests.console.sample_data import create_sample_data
from tests.console.screenshots import VIEWPORTS
from tests.support.browser import open_path
from tests.support.deployment import sqlite_only

MARKUP = "<img src=x onerror=alert(1)>\"'><b id=injected>"
UNTRUSTED_MARKDOWN = f"""{MARKUP}

<script>alert(1)</script> [a](javascript:alert(1)) [b](JaVaScRiPt&colon;alert(1)) [c](data:text/html,x)
![pixel](http://127.0.0.1:9/pixel.png) [d](http://127.0.0.1:9/"onmouseover="alert(1)) [e](\\\\\\\\127.0.0.1:9/x)

| a |
|--:|
| {MARKUP} |
"""


@sqlite_only
@pytest.mark.parametrize(("theme", "viewport", "locale"), [("light", "desktop", "en-GB"), ("dark", "phone", "zh-CN")])
def test_pages_fit_and_have_no_serious_accessibility_finding(open_page, account, client, theme, viewport, locale):
    page, axe = open_page(color_scheme=theme, viewport=VIEWPORTS[viewport], locale=locale), Axe()

    def check_page(response):
        findings = [f for f in axe.run(page).response["violations"] if f["impact"] in ("serious", "critical")]
        assert (response.ok, [(f["id"], f["nodes"][0]["html"]) for f in findings]) == (True, []), page.url
        assert page.evaluate("document.documentElement.scrollWidth") <= VIEWPORTS[viewport]["width"], page.url

    check_page(page.goto("/"))
    expect(page.get_by_role("heading", level=1)).to_have_text("登录" if locale == "zh-CN" else "Sign in")
    page.goto(client.console_link())
    for path in create_sample_data(account).values():
        check_page(open_path(page, path))
        links = page.locator("[href^='/'], [action]").evaluate_all(
            "nodes => nodes.map(node => node.href ?? node.action)"
        )
        assert [link for link in links if "/~" not in link and "/static/" not in link] == []


@sqlite_only
def test_markup_in_any_name_path_content_or_message_stays_text(page, client):
    shared = client.create_store(MARKUP, MARKUP).id
    agent = client.add_agent(MARKUP, MARKUP, mounts=[shared])
    with Client(client.url, agent.token, run=MARKUP) as writer:
        ops = [Put(f"{MARKUP}/{MARKUP}.md", UNTRUSTED_MARKDOWN), Put("MEMORY.md", UNTRUSTED_MARKDOWN)]
        memory = writer.commit(agent.memory_store_id, ops, MARKUP).changes[0]
    store_path, encoded_markup = f"/stores/{agent.memory_store_id}", quote(MARKUP)
    for path in [
        *("/", "/agents", f"/agents/{agent.identity_id}/{agent.template_id}", "/tokens", "/erase"),
        *(
            f"/stores/{shared}/settings",
            f"{store_path}/activity",
            f"{store_path}/undo?run={encoded_markup}",
            f"{store_path}/search?q={encoded_markup}",
        ),
        *(f"{store_path}/{view}?memory={memory.memory_id}" for view in ("edit", "history")),
        *(
            f"{store_path}?path={encoded_markup}",
            f"{store_path}?path={quote(memory.path)}&view=source",
            f"{store_path}?path={quote(memory.path)}",
        ),
    ]:
        open_path(page, path)
        assert MARKUP[:32] in page.get_by_role("main").text_content(), path
        assert page.locator("main :is(img, script, #injected, [onmouseover], [style])").count() == 0, path
    links = page.locator("article a").evaluate_all("links => links.map(link => link.href)")
    assert [link.startswith(client.url) for link in links] == [False, True] and links[0].startswith(
        "http://127.0.0.1:9/"
    )


def create_signed_in_session(client):
    session = httpx.Client(base_url=client.url, trust_env=False, verify=False)
    session.base_url = client.url + session.get(client.console_link()).headers["location"]
    return session, re.search(r'name="form_token" value="(\w+)"', session.get("/").text)[1]


@pytest.mark.parametrize("route", console.ROUTES, ids=lambda page: f"{page.method} {page.path}")
@sqlite_only
def test_a_page_needs_a_session_of_its_account_and_a_form_needs_its_token(route, account, other_account):
    with account.client() as owner, other_account.client() as other:
        agent = owner.add_agent("coder", "ada")
        ids = {"store_id": agent.memory_store_id, "name": "console.css"}
        ids |= {field: getattr(agent, field) for field in ("identity_id", "template_id", "token_id")}
        path = route.path.removeprefix("/~{key}").format(**ids)
        (owner_session, token), (other_session, other_token) = (
            create_signed_in_session(owner),
            create_signed_in_session(other),
        )
    is_public = route.path in ("/", "/login", "/static/{name}")
    url = account.server.url + path if is_public else owner_session.base_url.join(f".{path}")
    anonymous = httpx.request(route.method, url, trust_env=False, verify=False)
    assert "default-src 'none'" in anonymous.headers["content-security-policy"]
    if route.method == "POST":
        assert (
            owner_session.post(url, data={"form_token": token}, headers={"Sec-Fetch-Site": "cross-site"}).status_code
            == 403
        )
    if is_public:
        return
    if route.method == "GET":
        assert anonymous.headers["location"].partition("?")[0] == "/"
    else:
        assert (anonymous.status_code, "not carried out" in anonymous.text) == (401, True)
        assert owner_session.post(path, data={"form_token": other_token}).status_code == 403
    if "_id}" in route.path:
        fields = {"form_token": other_token, "name": "x", "path": "x", "to": "y", "run": "r"}
        assert other_session.request(route.method, path, params=fields).status_code == 404


@sqlite_only
def test_an_invalid_request_gets_a_page_that_names_the_cause(client, store):
    session, token = create_signed_in_session(client)
    for root in (f"{client.url}/", session.base_url):
        not_found = session.get(f"{root}nope", headers={"Accept": "text/html"})
        assert (not_found.status_code, "<h1>Not found" in not_found.text) == (404, True)
    api_response = session.get(f"{client.url}/api/v1/nope", headers={"Accept": "text/html"})
    assert api_response.json()["error"]["type"] == "not_found_error"
    assert "not ASCII" in session.get("/", headers={"Cookie": "name=José".encode()}).text
    form = {"form_token": token, "path": "a.md", "content": "typed text", "message": "x" * 4097}
    editor_response = session.post(f"/stores/{store}/edit", data=form)
    assert (editor_response.status_code, "4096" in editor_response.text, "typed text" in editor_response.text) == (
        400,
        True,
        True,
    )
    assert "limit of 1000 fields" in session.post(f"{client.url}/login", content="&" * 2000).text


@sqlite_only
@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"name": " "}, "name must not be blank"),
        ({"name": "x" * 1025}, "the limit is 1024"),
        ({"name": "notes", "description": "x" * 16_385}, "the limit is 16384"),
        ({"name": "a\x1bb"}, "control characters"),
    ],
    ids=["blank_name", "long_name", "long_description", "control_character"],
)
def test_invalid_store_settings_are_rejected(client, store, fields, expected_message):
    session, token = create_signed_in_session(client)
    for path in ("/stores", f"/stores/{store}/settings"):
        response = session.post(path, data={"form_token": token, "base_name": "notes", **fields})
        assert (response.status_code, expected_message in response.text) == (400, True)
    assert [(item.name, item.description) for item in client.stores()] == [("notes", "")]


@sqlite_only
def test_an_undo_without_a_filter_is_rejected(client, store):
    client.put(store, "a.md", "text")
    session, token = create_signed_in_session(client)
    path = f"/stores/{store}/undo"
    for response in (session.get(path), session.post(path, data={"form_token": token})):
        assert (response.status_code, "at least one of actor" in response.text) == (400, True)
    assert client.read(store, "a.md").content == "text"


def test_the_chinese_catalogue_is_complete_and_compiled():
    package_directory = Path(console.__file__).parent
    source = package_directory / "locale/zh/LC_MESSAGES/console.po"
    catalogue, compiled = pofile.read_po(io.BytesIO(source.read_bytes())), io.BytesIO()
    used_messages = {
        message
        for _, _, message, *_ in extract.extract_from_dir(package_directory / "templates", [("**.html", "jinja2")])
    }
    assert used_messages == {message.id for message in catalogue if message.id and message.string}
    mofile.write_mo(compiled, catalogue)
    translations = [
        mofile.read_mo(io.BytesIO(mo)) for mo in (compiled.getvalue(), source.with_suffix(".mo").read_bytes())
    ]
    expected, shipped = ({str(message.id): message.string for message in mo if message.id} for mo in translations)
    assert expected == shipped, "run: make translations"


LONG_REFERENCE = f"[a]: http://127.0.0.1:9/{'a' * 20_000}\n\n"
AMPLIFYING_MARKDOWN = {
    "links.md": LONG_REFERENCE + "[a] " * 1000,
    "images.md": LONG_REFERENCE + "![a] " * 1000,
    "padded-cells.md": ("|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 300 + "\n") * 50,
}


@sqlite_only
def test_markdown_with_disproportionate_output_is_displayed_as_source(page, client, store):
    for path, content in AMPLIFYING_MARKDOWN.items():
        client.put(store, path, content)
        response = open_path(page, f"/stores/{store}?path={path}")
        assert len(response.body()) < len(content) + 20_000
        expect(page.get_by_text("too complex to render")).to_be_visible()
        assert page.locator("pre.source").text_content() == content
