"""Who does the work: one model, a team, another agent, or an MCP client."""
