// Logs in with the Node client, and prints a message sent to itself, or the refusal.
// Usage: node login.cjs URL (password USER PASSWORD | token TOKEN | nkey SEED)

const nats = require("@nats-io/transport-node");

const logins = {
  password: (user, pass) => ({ user, pass }),
  token: (token) => ({ token }),
  nkey: (seed) => ({ authenticator: nats.nkeyAuthenticator(Buffer.from(seed)) }),
};

async function main(servers, kind, ...words) {
  const client = await nats.connect({ servers, reconnect: false, ...logins[kind](...words) });
  const messages = client.subscribe("a", { max: 1 });
  client.publish("a", "hello");
  for await (const message of messages) console.log(message.string());
  await client.close();
}

main(...process.argv.slice(2)).catch((refusal) => console.log(refusal.message));
