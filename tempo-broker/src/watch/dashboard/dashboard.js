// @ts-check
// Shows /overview once a second. Text from clients only ever becomes text nodes.

/**
 * @typedef {keyof typeof STATES} State
 * @typedef {'good' | 'warn' | 'bad' | 'quiet' | ''} Tone
 * @typedef {Node | string} Content
 * @typedef {{cid: number, name: ?string, address: string}} Client
 * @typedef {{name: string, is_reserved: boolean, state: State, reason: ?string, rate: number,
 *   promised_rate: ?number, headroom: ?number, share: number, used: number, queued_bytes: number,
 *   mean_wait: number, paused: number, drop_rate: number}} Topic
 * @typedef {{client: Client, topic: string, is_flooding: boolean, rate: number, byte_rate: number,
 *   paused_by: ?Client}} Publisher
 * @typedef {{client: Client, subject: ?string, subscriptions: number, pending: number,
 *   pausing: number}} Laggard
 * @typedef {{client: Client, reason: string, detail: ?string, ago: string}} Closed
 * @typedef {{version: string, address: string, uptime: string, not_ready: ?string, workers: number,
 *   rate: number, used: number, free_share: number, memory_used: number, memory_limit: number,
 *   connections: number, max_connections: number, max_pending: number, reserved_topics: number,
 *   troubled_topics: number, topics: Topic[], publishers: Publisher[], laggards: Laggard[],
 *   closed: Closed[]}} Overview
 */

/**
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Content | Content[], style?: string]} Column
 */

const INTERVAL_MS = 1000;
const PATIENCE_MS = 5000;

const STATES = /** @type {const} */ ({
  not_guaranteed: ['Not guaranteed', 'bad'],
  dropping: ['Losing messages', 'bad'],
  paused: ['Waiting for a subscriber', 'warn'],
  flooding: ['Over its share', 'warn'],
  capped: ['At its cap', 'warn'],
  queueing: ['Queueing', 'warn'],
  kept: ['Keeping up', 'good'],
  idle: ['Idle', 'quiet'],
});

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @param {number} value */
const count = (value) => COMPACT.format(Math.round(value));
/** @param {number} value */
const percent = (value) => `${Number(value.toFixed(value < 10 ? 1 : 0))}%`;
/** @param {number} seconds */
const time = (seconds) =>
  seconds < 1e-3 ? `${Math.round(seconds * 1e6)} µs` : `${(seconds * 1e3).toFixed(1)} ms`;

/** @param {number} value */
function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  const amount = value / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 10 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {string} tag @param {string} style @param {Content[]} children */
function element(tag, style, ...children) {
  const made = document.createElement(tag);
  made.className = style;
  made.append(...children);
  return made;
}

/** @param {string} id @param {Content[]} children */
const show = (id, ...children) => document.getElementById(id)?.replaceChildren(...children);
/** @param {Content[]} children */
const note = (...children) => element('small', '', ...children);
/** @param {string} text @param {Tone} tone */
const badge = (text, tone) => element('span', `badge ${tone}`, text);
/** Keeps a user's text from crowding out or reordering its neighbours. @param {string} text */
const quote = (text) => Object.assign(element('bdi', '', text), { title: text });
/** @param {Client} client */
const nameOf = (client) => quote(client.name ?? `#${client.cid}`);
/** @param {{client: Client}} row */
const who = ({ client }) => [nameOf(client), note(`#${client.cid} · ${client.address}`)];

/** @param {number} filled A percentage, as is `marked`. @param {Tone} tone @param {number} [marked] */
function bar(filled, tone, marked) {
  const [fill, mark] = [element('div', 'fill'), element('div', 'mark')];
  fill.style.width = `${Math.min(filled, 100)}%`;
  if (marked === undefined) return element('div', `bar ${tone}`, fill);
  mark.style.left = `calc(${marked}% - 1px)`;
  return element('div', `bar ${tone}`, fill, mark);
}

/** @template Row @param {Row[]} rows @param {string} ifNone @param {Column<Row>[]} columns */
function table(rows, ifNone, columns) {
  if (rows.length === 0) return element('p', '', ifNone);
  const headings = columns.map(([heading, , style = '']) => element('th', style, heading));
  const lines = rows.map((row) =>
    columns.map(([, cell, style = '']) => element('td', style, ...[cell(row)].flat())));
  return element('table', '', ...[headings, ...lines].map((cells) => element('tr', '', ...cells)));
}

/** @param {string} title @param {string} value @param {Tone} tone @param {Content[]} more */
const tile = (title, value, tone, ...more) =>
  element('div', `tile ${tone}`, note(title), element('strong', '', value), ...more);

/** @param {string} title @param {string} value @param {number} taken A percentage. @param {string} detail */
function gauge(title, value, taken, detail) {
  const tone = taken >= 90 ? 'warn' : '';
  return tile(title, value, tone, bar(taken, tone), note(detail));
}

/** @param {Overview} now */
function showRoom(now) {
  const { reserved_topics: all, troubled_topics: troubled } = now;
  show('tiles',
    all === 0
      ? tile('Promises kept', '–', 'quiet', note('No topic is reserved'))
      : tile('Promises kept', `${all - troubled} of ${all}`, troubled > 0 ? 'bad' : 'good',
        note(`${count(now.rate)} messages a second in all`)),
    gauge('Left to reserve', percent(now.free_share), 100 - now.free_share, 'of the workers’ time'),
    gauge('Workers idle', percent(Math.max(0, 100 - now.used)), now.used,
      `${percent(Math.min(100, now.used))} of ${now.workers} in use`),
    gauge('Memory left', bytes(Math.max(0, now.memory_limit - now.memory_used)),
      100 * now.memory_used / now.memory_limit, `${bytes(now.memory_used)} in use`),
    gauge('Connections', count(now.connections), 100 * now.connections / now.max_connections,
      `of ${count(now.max_connections)}`));
}

/** @param {Overview} now */
function showTopics({ topics, reserved_topics }) {
  /** @param {Topic} topic */
  const verdict = ({ state, reason }) => [badge(STATES[state][0], STATES[state][1]), note(reason ?? '')];
  const hidden = reserved_topics + 1 - topics.length;
  show('topics', table(topics, '', [
    ['Topic', (it) => [quote(it.name), note(it.is_reserved ? '' : 'promised nothing')]],
    ['State', verdict],
    ['Messages/s', (it) => [count(it.rate), note(it.promised_rate ? `of ${count(it.promised_rate)}` : '')], 'number'],
    ['Workers’ time', (it) => [
      bar(it.used, STATES[it.state][1], it.share),
      note(`${percent(it.used)} used · ${percent(it.share)} ${it.is_reserved ? 'reserved' : 'left to it'}`),
    ]],
    ['Queue', (it) => bytes(it.queued_bytes), 'number'],
    ['Mean wait', (it) => time(it.mean_wait), 'number'],
    ['Paused', (it) => `${it.paused.toFixed(2)} s/s`, 'number'],
    ['Drops/s', (it) => count(it.drop_rate), 'number'],
    ['Headroom', (it) => it.headroom === null ? '–' : percent(100 * it.headroom), 'number'],
  ]), note(hidden > 0 ? `${hidden} more are doing no worse. /metrics has them all.` : ''));
}

/** @param {Overview} now */
function showClients({ publishers, laggards, closed, max_pending }) {
  /** @param {Publisher} publisher */
  const verdict = ({ paused_by, is_flooding }) => {
    if (paused_by) return [badge('Paused', 'warn'), note('by ', nameOf(paused_by))];
    return is_flooding ? badge('Topic over its share', 'warn') : badge('Within share', 'good');
  };
  show('publishers', table(publishers, 'Nobody is publishing.', [
    ['Busiest publishers', who],
    ['Topic', (it) => quote(it.topic)],
    ['Messages/s', (it) => [count(it.rate), note(`${bytes(it.byte_rate)}/s`)], 'number'],
    ['State', verdict],
  ]));
  show('laggards', table(laggards, 'Every subscriber is keeping up.', [
    ['Subscriber', who],
    ['Subject', (it) => [quote(it.subject ?? ''), note(it.subscriptions > 1 ? `and ${it.subscriptions - 1} more` : '')]],
    ['Backlog', (it) => [bar(100 * it.pending / max_pending, 'warn'), note(`${bytes(it.pending)} of ${bytes(max_pending)}`)]],
    ['Pauses others', (it) => `${it.pausing.toFixed(2)} s/s`, 'number'],
  ]));
  show('closed', table(closed, 'The broker has closed nobody’s connection lately.', [
    ['Client', who],
    ['Reason', (it) => [it.reason, note(it.detail ?? '')]],
    ['When', (it) => `${it.ago} ago`, 'number'],
  ]));
}

async function refresh() {
  // A page that was opened as user:password@host may not fetch relative addresses.
  const address = new URL('overview', location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  const now = /** @type {Overview} */ (await response.json());
  show('about', `${now.version} · ${now.address} · up ${now.uptime}`);
  show('status', now.not_ready ? badge(`Not ready: ${now.not_ready}`, 'warn') : badge('Live', 'good'));
  showRoom(now);
  showTopics(now);
  showClients(now);
}

async function keepRefreshing() {
  const main = document.querySelector('main');
  try {
    if (!document.hidden) await refresh();
    main?.classList.remove('stale');
  } catch (error) {
    show('status', badge(`No answer from the broker (${/** @type {Error} */ (error).message})`, 'bad'));
    main?.classList.add('stale');
  }
  setTimeout(keepRefreshing, INTERVAL_MS);
}

keepRefreshing();
