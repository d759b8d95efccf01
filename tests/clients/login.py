"""Logs in with nats-py, and prints a message sent to itself, or the refusal.

Usage: login.py URL (password USER PASSWORD | token TOKEN | nkey SEED)
"""

import asyncio
import sys

import nats

OPTIONS = {"password": ["user", "password"], "token": ["token"], "nkey": ["nkeys_seed_str"]}


async def main(url: str, kind: str, *words: str) -> None:
    login = dict(zip(OPTIONS[kind], words))
    try:
        client = await nats.connect(url, allow_reconnect=False, connect_timeout=30, **login)
    except nats.errors.Error as refusal:
        print(refusal)
        return
    messages = await client.subscribe("a")
    await client.publish("a", b"hello")
    print((await messages.next_msg(30)).data.decode())
    await client.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
