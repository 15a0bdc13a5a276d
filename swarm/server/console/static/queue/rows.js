// @ts-check
// A row of the inbox, and the filters above the rows.

import { h, icon } from "../dom.js";
import { badge, callText, since, titleOf } from "../format.js";
import { href } from "../routes.js";
import { tally, waiting } from "../waiting.js";

/**
 * @typedef {object} Row
 * @property {string} thread_id
 * @property {string} title
 * @property {string} [user]
 * @property {string} waits_for
 * @property {boolean} answered
 * @property {string} since
 * @property {string | null} claimed_by
 * @property {string} last_message
 * @property {string | null} bad_feedback
 * @property {string | null} error
 * @property {{tool: string, arguments: object}[]} pending
 */

const FILTERS = { all: "All", mine: "Mine", unclaimed: "Unclaimed", failure: "Failures", feedback: "Bad feedback" };

/** @param {string | undefined} show */
export const filterNamed = (show) => (show && Object.hasOwn(FILTERS, show) ? show : "all");

/** @param {string} id */
export const inboxHref = (id, show = waiting.show) => href("inbox", id, { show: show === "all" ? "" : show });

/** @param {string} current The open thread, which stays open under another filter. */
export const filterLinks = (current) =>
  Object.entries(FILTERS).map(([show, label]) =>
    h("a", { href: inboxHref(current, show), "aria-current": show === waiting.show && "true" },
      label, " ", h("span.count", {}, tally(show))));

/** @param {string | null} name */
export const holder = (name) => (name === waiting.operator ? "Yours" : name ? `${name} has it` : "Unclaimed");

/** @param {Row} row */
function need(row) {
  if (row.waits_for === "feedback") return badge("Bad feedback", "bad");
  if (row.answered) return badge("Answered");
  if (row.waits_for === "failure") return badge("Failure", "bad");
  return row.waits_for === "approval" ? badge("Approval", "warn") : badge("Reply", "accent");
}

/**
 * @param {Row} row
 * @param {string} current
 */
export function rowItem(row, current) {
  const line = (/** @type {string | null | false} */ text) => text && h("span.excerpt", { dir: "auto" }, text);
  const repeatsTitle = row.last_message.startsWith(row.title.replace(/…$/, ""));
  return h("li", {}, h("a", { href: inboxHref(row.thread_id), "aria-current": row.thread_id === current && "true" },
    h("small", {}, h("strong.who", { dir: "auto" }, row.user ?? "Unnamed customer"),
      !row.answered && h("span.wait", {}, icon("clock"), since(row.since))),
    h("span.title", { dir: "auto" }, titleOf(row)),
    line(!repeatsTitle && row.last_message),
    row.pending.map((call) => h("code.call", {}, callText(call.tool, call.arguments))),
    line(row.waits_for === "failure" && row.error),
    line(row.bad_feedback !== null && `Rated bad${row.bad_feedback && `: ${row.bad_feedback}`}`),
    h("small", {}, need(row), row.waits_for !== "feedback" && h("span.who", {}, holder(row.claimed_by)))));
}
