// Runs one scenario with the Node client. Usage: node client.cjs SCENARIO URL [CA_FILE [first]]
// This is CommonJS because `import` would not look for the client on NODE_PATH.

const assert = require("node:assert/strict");
const nats = require("@nats-io/transport-node");

/** @typedef {import("@nats-io/transport-node").NatsConnection} Client */
/** @typedef {import("@nats-io/transport-node").Subscription} Subscription */

const PATIENT = { timeout: 30_000 };
const NUMBERS = Array.from({ length: 100 }, (_, number) => String(number));

/** @type {(client: Client, subject: string) => Promise<void>} */
async function publishNumbers(client, subject) {
  for (const number of NUMBERS) client.publish(subject, number);
  await client.flush();
}

/** @type {(subscription: Subscription) => Promise<string[]>} */
async function payloads(subscription) {
  const received = [];
  for await (const message of subscription) received.push(message.string());
  return received;
}

/** @type {(client: Client) => Promise<void>} */
async function reconnected(client) {
  for await (const status of client.status()) {
    if (status.type === "reconnect") return client.flush();
  }
  assert.fail("closed instead of reconnecting");
}

/** @type {Record<string, (sender: Client, receiver: Client) => Promise<void>>} */
const scenarios = {
  async publish_subscribe(sender, receiver) {
    const orders = receiver.subscribe("orders.*", { max: NUMBERS.length + 1 });
    await receiver.flush();
    const largest = "x".repeat(sender.info.max_payload);
    sender.publish("invoices.eu", "not an order");
    await publishNumbers(sender, "orders.eu");
    sender.publish("orders.eu", largest);
    assert.deepEqual(await payloads(orders), [...NUMBERS, largest]);
  },

  async request_reply(sender, receiver) {
    receiver.subscribe("shout", {
      callback: (_, message) => message.respond(message.string().toUpperCase()),
    });
    await receiver.flush();
    assert.equal((await sender.request("shout", "hello", PATIENT)).string(), "HELLO");
    await assert.rejects(sender.request("nobody", "", PATIENT), (error) => error.isNoResponders());
  },

  async queue_groups(sender, receiver) {
    const clients = [sender, receiver];
    const members = clients.map((client) => payloads(client.subscribe("jobs", { queue: "workers" })));
    await receiver.flush();
    await publishNumbers(sender, "jobs");
    await Promise.all(clients.map((client) => client.drain()));
    const shares = await Promise.all(members);
    assert.ok(shares.every((share) => share.length > 0));
    assert.deepEqual(shares.flat().sort((one, other) => one - other), NUMBERS);
  },

  async headers(sender, receiver) {
    const traced = receiver.subscribe("traced");
    await receiver.flush();
    const headers = nats.headers();
    headers.append("Trace-Id", "7");
    headers.append("Trace-Id", "8");
    sender.publish("traced", "body", { headers });
    const { value: message } = await traced[Symbol.asyncIterator]().next();
    assert.deepEqual([message.headers.values("Trace-Id"), message.string()], [["7", "8"], "body"]);
  },

  async drain(sender, receiver) {
    const received = payloads(receiver.subscribe("work"));
    await receiver.flush();
    await publishNumbers(sender, "work");
    await receiver.drain();
    assert.ok(receiver.isClosed());
    assert.deepEqual(await received, NUMBERS);
  },

  async reconnect(sender, receiver) {
    const news = receiver.subscribe("news", { max: 1 });
    await receiver.flush();
    console.error("restart the broker");
    await Promise.all([sender, receiver].map(reconnected));
    sender.publish("news", "back");
    assert.deepEqual(await payloads(news), ["back"]);
  },
};

/** @type {(name: string, servers: string, caFile?: string, first?: string) => Promise<void>} */
async function main(name, servers, caFile, first) {
  const options = { servers, ...(caFile && { tls: { caFile, handshakeFirst: Boolean(first) } }) };
  const connect = servers.startsWith("ws") ? nats.wsconnect : nats.connect;
  const clients = [await connect(options), await connect(options)];
  await scenarios[name](...clients);
  await Promise.all(clients.map((client) => client.close()));
}

// Node also exits when a promise can never settle, and that must not count as passing.
process.exitCode = 1;
main(...process.argv.slice(2)).then(() => (process.exitCode = 0));
