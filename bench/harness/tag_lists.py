"""Serves one file as every tag list, for what docker-registry cannot be: huge, or far away.

Usage: tag_lists.py HOST:PORT FILE DELAY
"""

import asyncio
import contextlib
import sys
from pathlib import Path


async def serve(address: str, body: bytes, delay: float) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while request := await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(delay)
                reply = body if b"/tags/list" in request else b"{}"
                head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d"
                writer.write(head % len(reply) + b"\r\n\r\n" + reply)
                await writer.drain()

    host, port = address.split(":")
    server = await asyncio.start_server(answer, host, int(port))
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], Path(sys.argv[2]).read_bytes(), float(sys.argv[3])))
