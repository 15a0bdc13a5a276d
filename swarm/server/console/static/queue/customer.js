// @ts-check
// What stands beside a conversation: all else that is known of its customer.

import { api, threadPath } from "../api.js";
import { button, h, redraw, rescueFocus } from "../dom.js";
import { badge, pairs, since, statusBadge, titleOf } from "../format.js";
import { mailbox } from "../mailbox.js";
import { readInbox } from "../waiting.js";
import { inboxHref } from "./rows.js";

/** @typedef {import("./work.js").Live} Live */

/**
 * @typedef {{turn: number, good: boolean, comment: string, dealt_by: string | null}} Feedback
 * @typedef {object} Context The answer of /v1/inbox/ID.
 * @property {boolean} in_inbox
 * @property {string | null} claimed_by
 * @property {Feedback[]} feedback
 * @property {{fact: string}[]} facts
 * @property {{thread_id: string, status: string, updated: string}[]} threads
 */

/**
 * @param {string} id
 * @param {number} [turn]
 */
export async function dealWithFeedback(id, turn) {
  await api(threadPath(id, "/dealt-with"), { body: { turn }, staff: true });
  await readInbox();
}

/**
 * @param {string} title
 * @param {unknown[]} items
 */
const section = (title, items) =>
  h("section", {}, h("h3", {}, title), items.length ? h("ul", {}, items.map((item) => h("li", {}, item))) : h("small", {}, "None"));

/**
 * @param {string} id
 * @param {Feedback} one
 */
function feedbackItem(id, one) {
  const mark = button("Mark as dealt with", () => dealWithFeedback(id, one.turn));
  return [
    h("small", {}, badge(one.good ? "Good" : "Bad", one.good ? "good" : "bad"), ` on turn ${one.turn}`),
    one.comment && h("p.verbatim", { dir: "auto" }, one.comment),
    !one.good && (one.dealt_by ? h("small", {}, `Dealt with by ${one.dealt_by}`) : mark),
  ];
}

/** @param {Live} live */
export function customerPanel(live) {
  const known = h("div");
  const timers = h("section.timers", {}, h("h3", {}, "Timers"), mailbox(live, true));

  /** @param {Context} context */
  function show({ feedback, facts, threads }) {
    const { user, values = {} } = /** @type {{user?: string, values?: object}} */ (live.thread ?? {});
    const focused = known.contains(document.activeElement);
    redraw(known, [user, values, feedback, facts, threads], () => [
      h("h2", { dir: "auto" }, user ?? "Unnamed customer"),
      feedback.length > 0 && section("Feedback", feedback.map((one) => feedbackItem(live.id, one))),
      section("Facts", facts.map(({ fact }) => h("span", { dir: "auto" }, fact))),
      section("Values", Object.keys(values).length ? [pairs(values)] : []),
      section("Other threads", threads.map((row) => [
        h("a", { href: inboxHref(row.thread_id), dir: "auto" }, titleOf(row)),
        h("small", {}, statusBadge(row.status), " ", since(row.updated, " ago")),
      ])),
    ]);
    if (focused) rescueFocus();
  }

  return { element: h("div.known", {}, known, timers), show };
}
