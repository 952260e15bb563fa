"""python client.py NAME COMMAND..."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.types import Implementation


async def main(name: str, command: str, *args: str) -> None:
    server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
    results: dict[str, object] = {}
    async with Client(server, client_info=Implementation(name=name, version="1")) as client:
        for tool in (await client.list_tools()).tools:
            for _ in range(5):
                try:
                    result = await client.call_tool(tool.name, {})
                    results[tool.name] = result.model_dump(mode="json", by_alias=True)
                except RuntimeError as error:
                    results[tool.name] = {"rejected": str(error)}
    print(json.dumps(results))


asyncio.run(main(*sys.argv[1:]))
