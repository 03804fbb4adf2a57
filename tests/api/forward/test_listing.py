"""Pagination, which all lists share, and the filters of the store and memory lists."""

import pytest

from tests.support.account import assert_error, assert_status


class Listing:
    """A list of stores, memories or versions, whose items are addressed by name."""

    def __init__(self, account, kind):
        self.account = account
        self.kind = kind
        self.store_id = None if kind == "memory_stores" else account.store()["id"]
        self.url = f"/memory_stores/{self.store_id}/{kind}" if self.store_id else "/memory_stores"
        self.ids = {}

    def add(self, names):
        for name in names:
            item = self.account.memory(self.store_id, name) if self.store_id else self.account.store(name)
            self.ids[name] = assert_status(self.get())["first_id"] if self.kind == "memory_versions" else item["id"]

    def delete(self, name):
        assert_status(self.account.forward.delete(f"{self.url}/{self.ids[name]}"))

    def get(self, **query):
        return self.account.forward.get(self.url, params=query)

    def get_page(self, **query):
        """Return `(names, has_more)` for one page. `after_id` and `before_id` take item names."""
        cursors = {cursor: self.ids[query[cursor]] for cursor in ("after_id", "before_id") if cursor in query}
        page = assert_status(self.get(**query | cursors))
        ids = [item["id"] for item in page["data"]] or [None]
        assert (page["first_id"], page["last_id"]) == (ids[0], ids[-1])
        return [item["path" if self.store_id else "name"] for item in page["data"]], page["has_more"]


@pytest.fixture(params=["memory_stores", "memories", "memory_versions"])
def listing(account, request):
    return Listing(account, request.param)


@pytest.fixture
def memories(account):
    return Listing(account, "memories")


def test_an_empty_list_has_null_ids(listing):
    assert assert_status(listing.get()) == {"data": [], "first_id": None, "last_id": None, "has_more": False}


def test_pages_are_newest_first_in_both_directions(listing):
    listing.add("ABCDE")
    for query, names, has_more in [
        ({"limit": 1}, "E", True),
        ({"limit": 4}, "EDCB", True),
        ({"limit": 5}, "EDCBA", False),
        ({"limit": 2, "after_id": "D"}, "CB", True),
        ({"limit": 2, "after_id": "C"}, "BA", False),
        ({"limit": 2, "after_id": "B"}, "A", False),
        ({"limit": 2, "after_id": "A"}, "", False),
        ({"limit": 2, "before_id": "A"}, "CB", True),
        ({"limit": 2, "before_id": "C"}, "ED", False),
        ({"limit": 2, "before_id": "D"}, "E", False),
        ({"limit": 2, "before_id": "E"}, "", False),
    ]:
        assert listing.get_page(**query) == (list(names), has_more), query


def test_page_size_defaults_to_20_and_allows_100(listing):
    names = [str(n) for n in range(101)]
    listing.add(reversed(names))
    assert listing.get_page() == (names[:20], True)
    assert listing.get_page(limit=100) == (names[:100], True)


def test_invalid_limits_and_cursors_are_rejected(listing):
    listing.add("AB")
    wrong_type_id = "memver_" + "0" * 20 if listing.kind == "memories" else "mem_" + "0" * 20
    for query in [
        *({"limit": limit} for limit in (0, -1, 101, 10**30, 1.5, "ten")),
        *({cursor: id_} for cursor in ("after_id", "before_id") for id_ in ("junk", wrong_type_id)),
        {"after_id": listing.ids["B"], "before_id": listing.ids["A"]},
    ]:
        assert assert_error(listing.get(**query), 400)["type"] == "invalid_request_error"


def test_an_empty_cursor_is_ignored(listing):
    listing.add("AB")
    assert assert_status(listing.get(after_id="", before_id="")) == assert_status(listing.get())
    assert assert_status(listing.get(after_id=listing.ids["B"], before_id=""))["first_id"] == listing.ids["A"]


@pytest.mark.parametrize("listing", ["memory_stores", "memories"], indirect=True)
def test_a_cursor_stays_valid_after_its_item_is_deleted(listing):
    listing.add("ABCDE")
    listing.delete("E")
    listing.delete("D")
    assert listing.get_page(limit=2, after_id="D") == (["C", "B"], True)
    listing.delete("B")
    assert listing.get_page(limit=2, before_id="B") == (["C"], False)
    listing.delete("C")
    assert listing.get_page(limit=2, after_id="B") == (["A"], False)


def test_new_items_do_not_shift_later_pages(listing):
    listing.add("ABCD")
    assert listing.get_page(limit=2) == (["D", "C"], True)
    listing.add("E")
    assert listing.get_page(limit=2, after_id="C") == (["B", "A"], False)


def test_stores_filter_by_system_managed(account):
    stores = Listing(account, "memory_stores")
    stores.add("A")
    assert stores.get_page(system_managed="false") == (["A"], False)
    assert stores.get_page(system_managed="true") == ([], False)
    for value in ("1", "0", "yes", "null"):
        assert_error(stores.get(system_managed=value), 400)


def test_the_memory_list_is_scoped_to_its_store_and_omits_content(account, memories):
    account.memory(account.store()["id"], "elsewhere.md")
    memory = account.memory(memories.store_id, 'a "quoted" 茶.md', metadata={"k": 'a "quoted"\nvalue'})
    del memory["content"]
    assert assert_status(memories.get())["data"] == [memory]


def test_an_update_does_not_change_a_memorys_list_position(account, memories):
    memories.add("BCA")
    updated = account.post(f"{memories.url}/{memories.ids['B']}", content="changed")
    del updated["content"]
    assert memories.get_page() == (["A", "C", "B"], False)
    assert assert_status(memories.get())["data"][-1] == updated


def test_path_prefix_is_a_literal_string(memories):
    paths = ["a/b/c.md", "a/bc.md", "A/b.md", "k_1/n.md", "kx1/n.md", "9%/n.md", "99/n.md", "crew/red/a.md"]
    paths += ["crew/red2/b.md", "a,b+c d.md", "茶/a", "茶🍵", "茶\U0010ffff", "茶\U0010ffffz", "\ud7ff", "\ue000"]
    memories.add(paths)
    prefixes = ["", "a", "a/b", "a/b/", "a/bc.md", "a/bc.mdx", "A", "k_1/", "9%/", "crew/red", "crew/red/", "a,b+c "]
    prefixes += ["%", "_", "*", "[a]", "/", "/a", "../", "a//", "\\", " ", "茶", "茶\U0010ffff", "\U0010ffff", "\ud7ff"]
    for prefix in prefixes:
        matches = [path for path in reversed(paths) if path.startswith(prefix)]
        assert memories.get_page(path_prefix=prefix) == (matches, False), prefix


def test_path_prefix_is_normalized_to_nfc(memories):
    memories.add(["caf\u00e9/menu.md"])
    assert memories.get_page(path_prefix="cafe\u0301") == (["caf\u00e9/menu.md"], False)


def test_path_prefix_paginates_in_both_directions_even_from_a_nonmatching_cursor(memories):
    memories.add(["x0", "in/c", "x1", "in/a", "in/d", "x2", "in/b", "x3"])
    for cursor, names, has_more in [
        ({}, ["in/b", "in/d"], True),
        ({"after_id": "in/d"}, ["in/a", "in/c"], False),
        ({"after_id": "x2"}, ["in/d", "in/a"], True),
        ({"before_id": "in/c"}, ["in/d", "in/a"], True),
        ({"before_id": "in/a"}, ["in/b", "in/d"], False),
        ({"before_id": "x2"}, ["in/b"], False),
    ]:
        assert memories.get_page(path_prefix="in/", limit=2, **cursor) == (names, has_more), cursor
