"""An application gives each of its users a memory that no other user's agent can see.

Start `memloft serve`, then run this file. It needs `memloft[anthropic]`, and calls no model.
"""

import memloft


def create_memory_tool(admin: memloft.Client, user: str) -> memloft.MemoryTool:
    """Pass the result in `tools=[...]` to Anthropic's `client.beta.messages.tool_runner`."""
    agent = admin.add_agent("concierge", user, ttl_seconds=3600)
    return memloft.MemoryTool(admin.url, agent.token)


with memloft.Client() as admin:
    preferences = {"customer-1": "Prefers a window seat.", "customer-2": "Prefers an aisle seat."}
    for user, preference in preferences.items():
        create_memory_tool(admin, user).call(
            {"command": "create", "path": "/memories/MEMORY.md", "file_text": preference}
        )

    # A later conversation has a new token, and the same memory.
    for user in preferences:
        print(f"{user}:", create_memory_tool(admin, user).call({"command": "view", "path": "/memories/MEMORY.md"}))
