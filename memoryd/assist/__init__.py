"""What agents use: tools, prompt context, extraction and an MCP server.

All of it runs in the caller's process, over the client. The daemon holds no model and no key.
"""
