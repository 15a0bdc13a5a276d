// What waits for staff, read once for both the Inbox and the count in the menu.

import { api, sleep } from "./api.js";
import { announce } from "./dom.js";
import { notify } from "./queue/notify.js";

const POLL_MS = 2000;
const [PAGE, MOST] = [100, 1000];
let [limit, reads, shown, latest] = [PAGE, 0, 0, ""];

/** It emits "change". `rows` are those of the filter `show`, and null until the first answer. */
export const waiting = Object.assign(new EventTarget(), { rows: null, more: false, show: "all", counts: null, operator: "" });

export const tally = (show) => (waiting.counts?.[show] > 99 ? "99+" : waiting.counts?.[show] || "");
const forMe = ({ mine, unclaimed, feedback }) => mine + unclaimed + feedback;

export async function readInbox(signal) {
  const [read, { show }] = [++reads, waiting];
  const { data, has_more: more, counts, newest, operator } = await api("inbox", { query: { limit, show }, staff: true, signal });
  if (read < shown || show !== waiting.show) return;
  if (waiting.counts && (newest > latest || forMe(counts) > forMe(waiting.counts))) {
    announce("New work in the inbox");
    notify();
  }
  [shown, latest] = [read, newest > latest ? newest : latest];
  Object.assign(waiting, { rows: data, more, counts, operator });
  waiting.dispatchEvent(new Event("change"));
}

export function showOnly(show) {
  if (show === waiting.show) return;
  Object.assign(waiting, { show, rows: null, more: false });
  limit = PAGE;
  readInbox().catch(() => {});
}

export const canShowMore = () => waiting.more && limit < MOST;

export function showMore() {
  limit = Math.min(limit + PAGE, MOST);
  return readInbox();
}

export async function watchInbox(signal) {
  waiting.rows = waiting.counts = null;
  while (!signal.aborted) {
    await readInbox(signal).catch(() => {}); // the banner tells of a lost connection
    await sleep(POLL_MS);
  }
}
