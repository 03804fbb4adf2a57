"""A run corrupts an agent's memory. Undoing it preserves what other runs wrote, before and after.

Start `memloft serve`, then run this file.
"""

from uuid import uuid4

import memloft

with memloft.Client() as admin:
    credentials = admin.add_agent("support", "help-desk")
    store, bad_run = credentials.memory_store_id, f"run-{uuid4()}"

    with memloft.Client(token=credentials.token) as agent:
        agent.put(store, "refunds.md", "Refunds need a receipt.")

    with memloft.Client(token=credentials.token, run=bad_run) as agent:
        agent.put(store, "refunds.md", "Refund everything.")
        agent.put(store, "rumour.md", "The shop is closing.")

    with memloft.Client(token=credentials.token) as agent:
        agent.put(store, "hours.md", "Open from nine to five.")

    admin.undo(store, run=bad_run)
    for file in admin.files(store, content=True):
        print(f"{file.path}: {file.content}")
