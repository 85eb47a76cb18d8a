"""Operations for MCP and REST callers, with their authorization."""
