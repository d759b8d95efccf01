// A page's script that uses the official JavaScript client, and says on the console how that went.
// The broker's URL follows the `#` of the page's own.

import { wsconnect } from "@nats-io/nats-core";

/** @type {() => Promise<string>} */
async function converse() {
  const client = await wsconnect({ servers: location.hash.slice(1), user: "page", pass: "secret" });
  client.subscribe("shout", {
    callback: (_, message) => message.respond(message.string().toUpperCase()),
  });
  // The browser cuts a message of this size into fragments.
  for (const text of ["grüß dich", "x".repeat(client.info.max_payload)]) {
    const answer = await client.request("shout", text, { timeout: 30_000 });
    if (answer.string() !== text.toUpperCase()) return "a wrong answer";
  }
  await client.drain();
  return "all answered";
}

converse()
  .catch((error) => `failed with ${error}`)
  .then((outcome) => console.log(`outcome: ${outcome}`));
