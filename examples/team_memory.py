"""Two agents of a team write to one memory, and its history records which one wrote each change.

Start `memloft serve`, then run this file.
"""

import memloft

with memloft.Client() as admin:
    # Tokens for the same agent and user share one store. The label is the actor's name in the history.
    planner = admin.add_agent("developer", "platform-team", label="planner")
    reviewer = admin.add_agent("developer", "platform-team", label="reviewer")
    store = planner.memory_store_id

    with memloft.Client(token=planner.token) as agent:
        agent.put(store, "releases.md", "Releases go out on Tuesdays.\n")

    with memloft.Client(token=reviewer.token) as agent:
        for hit in agent.search_workspace("releases"):
            print(f"The reviewer finds {hit.path}: {hit.snippet.strip()}")
        agent.append(store, "releases.md", "Each needs two approvals.\n")

    for change in admin.changes(store):
        print(change.actor.name, change.operation, change.path)
