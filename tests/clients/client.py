"""Runs one scenario with nats-py. Usage: client.py SCENARIO URL [CA_FILE [first]]"""

import asyncio
import ssl
import sys
from collections.abc import Awaitable, Callable

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import NoRespondersError

PATIENCE = 30.0
COUNT = 100
NUMBERS = [str(number).encode() for number in range(COUNT)]


async def round_trip(client: Client) -> None:
    """Waits until the broker has acted on what was sent.

    This client's `flush` cannot tell, since its PING overtakes the commands in its buffer.
    """
    try:
        await client.request("nobody", b"", PATIENCE)
    except NoRespondersError:
        return
    raise AssertionError("a request to nobody was answered")


async def publish_numbers(client: Client, subject: str) -> None:
    for number in NUMBERS:
        await client.publish(subject, number)
    await round_trip(client)


def collect(into: list[bytes]) -> Callable[[Msg], Awaitable[None]]:
    async def append(message: Msg) -> None:
        into.append(message.data)

    return append


async def publish_subscribe(sender: Client, receiver: Client) -> None:
    orders = await receiver.subscribe("orders.*")
    await round_trip(receiver)
    largest = b"x" * sender.max_payload
    await sender.publish("invoices.eu", b"not an order")
    await publish_numbers(sender, "orders.eu")
    await sender.publish("orders.eu", largest)
    for payload in [*NUMBERS, largest]:
        message = await orders.next_msg(PATIENCE)
        assert (message.subject, message.data) == ("orders.eu", payload)


async def request_reply(sender: Client, receiver: Client) -> None:
    async def shout(message: Msg) -> None:
        await message.respond(message.data.upper())

    await receiver.subscribe("shout", cb=shout)
    await round_trip(receiver)
    assert (await sender.request("shout", b"hello", PATIENCE)).data == b"HELLO"


async def queue_groups(sender: Client, receiver: Client) -> None:
    shares: list[list[bytes]] = [[], []]
    for client, share in zip([sender, receiver], shares):
        await client.subscribe("jobs", queue="workers", cb=collect(share))
        await round_trip(client)
    await publish_numbers(sender, "jobs")
    await asyncio.gather(sender.drain(), receiver.drain())
    assert all(shares), shares
    assert sorted(shares[0] + shares[1], key=int) == NUMBERS, shares


async def headers(sender: Client, receiver: Client) -> None:
    traced = await receiver.subscribe("traced")
    await round_trip(receiver)
    sent = {"Trace-Id": "7", "lower-case": "a: b"}
    await sender.publish("traced", b"body", headers=sent)
    message = await traced.next_msg(PATIENCE)
    assert (message.headers, message.data) == (sent, b"body"), message


async def drain(sender: Client, receiver: Client) -> None:
    received: list[bytes] = []
    await receiver.subscribe("work", cb=collect(received))
    await round_trip(receiver)
    await publish_numbers(sender, "work")
    await receiver.drain()
    assert receiver.is_closed
    assert received == NUMBERS, received


async def reconnect(sender: Client, receiver: Client) -> None:
    news = await receiver.subscribe("news")
    await round_trip(receiver)
    print("restart the broker", file=sys.stderr, flush=True)
    for client in [sender, receiver]:
        while not (client.stats["reconnects"] and client.is_connected):
            await asyncio.sleep(0.01)
        await round_trip(client)
    await sender.publish("news", b"back")
    assert (await news.next_msg(PATIENCE)).data == b"back"


SCENARIOS = [publish_subscribe, request_reply, queue_groups, headers, drain, reconnect]


async def main(name: str, url: str, ca_file: str = "", first: str = "") -> None:
    scenario = {scenario.__name__: scenario for scenario in SCENARIOS}[name]
    tls = ssl.create_default_context(cafile=ca_file) if ca_file else None
    options = {"tls": tls, "tls_handshake_first": bool(first)}
    sender, receiver = [await nats.connect(url, **options) for _ in range(2)]
    await scenario(sender, receiver)
    await asyncio.gather(sender.close(), receiver.close())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
