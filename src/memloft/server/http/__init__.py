"""HTTP plumbing that every API shares: messages, routing, validation and OpenAPI."""
