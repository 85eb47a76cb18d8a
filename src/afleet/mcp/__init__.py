"""The MCP server: tools that call the gateway package and format its results."""
