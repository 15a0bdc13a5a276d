// @ts-check
// Claiming and closing a thread, and finding the next.

import { api, newId, threadPath } from "../api.js";
import { ask, h, toast } from "../dom.js";
import { load } from "../saved.js";
import { readInbox, waiting } from "../waiting.js";
import { inboxHref } from "./rows.js";

const READING_MS = 1000;

/** @typedef {import("./rows.js").Row} Row */
/** @typedef {import("../live.js").LiveThread & {id: string, signal: AbortSignal}} Live */

/** @param {string} id */
const open = (id) => void (location.hash = inboxHref(id));

/** @returns {Row[]} */
const rows = () => waiting.rows ?? [];

/**
 * @param {string} id
 * @param {"claim" | "release"} action
 */
function post(id, action, body = {}) {
  if (waiting.operator === "operator" && !load("name")) {
    throw new Error("Set your name in the top bar first, so that colleagues can see who has a thread.");
  }
  return api(threadPath(id, `/${action}`), { body, staff: true });
}

/**
 * Claims a thread or, if it is the operator's already, releases it. A colleague's is taken only after a question.
 * @param {string} id
 * @param {string | null} claimedBy
 */
export async function toggleClaim(id, claimedBy) {
  const mine = claimedBy === waiting.operator;
  const take = Boolean(claimedBy) && !mine;
  if (take && !(await ask("Take this thread?", h("p", {}, `${claimedBy} has claimed it.`), "Take it"))) return;
  try {
    await (mine ? post(id, "release") : post(id, "claim", { take }));
  } finally {
    await readInbox();
  }
}

/**
 * Opens the row above or below the current one.
 * @param {string} current
 * @param {1 | -1} step
 */
export function move(current, step) {
  const at = rows().findIndex((row) => row.thread_id === current);
  const row = rows()[at < 0 ? 0 : at + step];
  if (row) open(row.thread_id);
}

/**
 * Claims and opens the next thread that needs something and is not a colleague's.
 * @param {string} current
 */
export async function claimNext(current) {
  const from = location.hash;
  await readInbox();
  const at = rows().findIndex((row) => row.thread_id === current);
  for (const row of [...rows().slice(at + 1), ...rows().slice(0, Math.max(at, 0))]) {
    if (location.hash !== from) return;
    if (row.answered || ![null, waiting.operator].includes(row.claimed_by)) continue;
    try {
      if (row.waits_for !== "feedback") await post(row.thread_id, "claim");
      // Somebody who has begun to write in the meantime must not find their words in another customer's thread.
      if (location.hash === from && !document.activeElement?.matches("textarea")) open(row.thread_id);
      return;
    } catch (error) {
      if (![404, 409].includes(/** @type {{status: number}} */ (error).status)) throw error;
    }
  }
  toast("Nothing else here needs you.");
}

/**
 * Gives the function that closes a thread. The server refuses if a message has come that the page has not been sent.
 * This refuses if the page has one that cannot have been read: it has only just appeared, or lies below the fold.
 * @param {Live} live
 * @param {HTMLElement} log
 */
export function closer(live, log) {
  let shownAt = Infinity;
  live.listen((/** @type {{type: string}} */ event) => {
    if (event.type === "user" || event.type === "event") shownAt = performance.now();
  });
  return async () => {
    const last = [...log.querySelectorAll(".message.customer")].at(-1);
    const below = last && last.getBoundingClientRect().top > log.getBoundingClientRect().bottom;
    if (below) {
      last.scrollIntoView();
      shownAt = performance.now();
    }
    if (performance.now() - shownAt < READING_MS) throw new Error("Read the last message first. The thread is still open.");
    const from = location.hash;
    await live.post("close", { after: live.seq }, newId());
    toast("Closed.");
    if (location.hash === from) open("");
    await readInbox();
  };
}
