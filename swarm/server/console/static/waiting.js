// What waits for staff, read once for both the Inbox and the count in the menu.

import { api, sleep } from "./api.js";
import { announce } from "./dom.js";

const POLL_MS = 2000;
const [PAGE, MOST] = [100, 1000];
let [limit, reads] = [PAGE, 0];

/** It emits "change". `rows` is null until the first answer. */
export const waiting = Object.assign(new EventTarget(), { rows: null, more: false });

export async function readInbox(signal) {
  const read = ++reads;
  const { data, has_more: more } = await api("inbox", { query: { limit }, staff: true, signal });
  if (read !== reads) return;
  const known = new Set(waiting.rows?.filter((row) => !row.answered).map((row) => row.thread_id));
  const added = data.filter((row) => !row.answered && !known.has(row.thread_id));
  if (waiting.rows && added.length) announce(`${added.length} new in the inbox`);
  Object.assign(waiting, { rows: data, more });
  waiting.dispatchEvent(new Event("change"));
}

export const canShowMore = () => waiting.more && limit < MOST;

export function showMore() {
  limit = Math.min(limit + PAGE, MOST);
  return readInbox();
}

export async function watchInbox(signal) {
  waiting.rows = null;
  while (!signal.aborted) {
    await readInbox(signal).catch(() => {}); // the banner tells of a lost connection
    await sleep(POLL_MS);
  }
}
