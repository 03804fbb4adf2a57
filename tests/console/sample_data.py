"""Realistic sample data for an account, and the path of each console page that shows it."""

from memloft import Append, Client, Delete, Move, Put, Replace

INDEX = """\
# Index

- [Billing](projects/billing.md): invoices, retries and the move to the new provider
- [Search](projects/search.md): ranking experiments
- [Conventions](conventions.md): how this team writes and reviews code
"""
BILLING = """\
# Billing

Invoices are issued on the **first working day** of the month. See also [conventions](../conventions.md).

## Decisions

- Failed charges are retried three times, a day apart (`retry_count`).
- Refunds above 500 EUR need a second approval.
- Amounts are integers, in cents. Never floats.

## Providers

| Provider | Regions | Status |
|---|---|---|
| Primary | EU, UK | Live |
| Fallback | US | In trial until March |

## Watch out

The nightly export locks `invoices` for about a minute. Run migrations after 03:00 UTC:

```sh
make migrate WINDOW=night
```
"""


def create_sample_data(account):
    """Returns the pages' paths by name."""
    url = account.server.url
    admin = Client(url, account.token)
    handbook = admin.create_store("handbook", "How the team works: releases, on-call and reviews").id
    admin.commit(handbook, [Put("MEMORY.md", "- releases.md: when we ship\n"), Put("releases.md", "On Tuesdays.\n")])
    support = admin.create_store("support", "Answers that the support agents have learned").id
    admin.put(support, "退货.md", "三十天内可以免费退货。\n")
    empty = admin.create_store("scratch").id
    coder = admin.add_agent("coder", "platform-team", mounts=[handbook])
    reviewer = admin.add_agent("coder", "platform-team", label="reviewer")
    store = coder.memory_store_id

    def commit_as(agent, run, message, *ops):
        with Client(url, agent.token, run=run) as client:
            return client.commit(store, ops, message).changes[0]

    billing = commit_as(coder, "onboarding", None, Put("projects/billing.md", BILLING.replace("three", "five")))
    names = ["conventions", "projects/search", "projects/old-export", "incidents/2026-11-queue", "tools/deploy", "todo"]
    commit_as(coder, "onboarding", None, Put("MEMORY.md", INDEX), *(Put(f"{n}.md", f"Notes on {n}.\n") for n in names))
    commit_as(reviewer, None, "Add the review rule", Append("conventions.md", "- A failed charge is logged once.\n"))
    commit_as(coder, "tidy-up", "No longer used", Delete("projects/old-export.md"), Move("todo.md", "projects/todo.md"))
    commit_as(reviewer, "review-412", "Match the code", Replace("projects/billing.md", "five", "three"))
    admin.close()
    store_path = f"/stores/{store}"
    return {
        "stores": "/",
        "directory": store_path,
        "empty": f"/stores/{empty}",
        "memory": f"{store_path}?path=projects/billing.md",
        "source": f"{store_path}?path=projects/billing.md&view=source",
        "past": f"{store_path}?at=2",
        "search": f"{store_path}/search?q=failed+charges",
        "edit": f"{store_path}/edit?memory={billing.memory_id}",
        "history": f"{store_path}/history?memory={billing.memory_id}",
        "activity": f"{store_path}/activity",
        "undo": f"{store_path}/undo?run=tidy-up",
        "settings": f"/stores/{handbook}/settings",
        "agents": "/agents",
        "agent": f"/agents/{coder.identity_id}/{coder.template_id}",
        "tokens": "/tokens",
        "erase": "/erase",
    }
