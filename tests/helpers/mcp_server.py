"""A real MCP server for the tests, on stdio or through mcp_port.py. It logs calls to calls.txt in its folder."""

import os
import time
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import BaseModel

server = MCPServer("shop", instructions="Prices are in cents.", log_level="CRITICAL")


def log(line):
    with Path("calls.txt").open("a") as file:
        print(line, file=file)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def setting(name: str, ctx: Context) -> str:
    return (ctx.headers or os.environ).get(name, "unset")


@server.tool()
def refuse(reason: str) -> str:
    raise ToolError(reason)


@server.tool()
def crash() -> str:
    log("crash")
    os._exit(1)


@server.tool()
async def wait() -> None:
    log("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        log("cancelled")


@server.tool()
async def freeze() -> None:
    log("frozen")
    time.sleep(120)


@server.tool()
def picture() -> Image:
    return Image(data=b"pixels", format="png")


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def wipe() -> str:
    log("wipe")
    return "Wiped."


@server.tool()
def sizes() -> list[str]:
    return ["S", "M"]


@server.tool()
def order() -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text="One order.")], structured_content={"id": 7})


class Receipt(BaseModel):
    total: int


@server.tool()
def pay() -> Annotated[CallToolResult, Receipt]:
    return CallToolResult(content=[], structured_content={"total": 5})


# The server checks results against the model, and lists this schema, which they do not fit.
server._tool_manager.get_tool("pay").fn_metadata.output_schema["required"] = ["total", "currency"]


def echo(name):
    return lambda: name


for name in ("files.read", "files_read", "orders/list", "transfer_to_bank", "x" * 100):
    server.add_tool(echo(name), name=name)


if __name__ == "__main__":
    print("A banner that is not JSON", flush=True)
    server.run()
