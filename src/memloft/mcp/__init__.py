"""One set of MCP tools, served over HTTP and over stdio. The SDK is slow to import, so import this package lazily."""
