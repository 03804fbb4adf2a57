"""The JSON APIs. A handler parses its request, makes one call into the core, and renders the result."""
