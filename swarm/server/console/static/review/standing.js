// @ts-check
// What stands around a trace's steps: where it came from, what it waits for, and what people thought of it.

import { h } from "../dom.js";
import { badge, callText, duration, since } from "../format.js";
import { href } from "../routes.js";

/**
 * @typedef {object} Trace
 * @property {number} working_seconds
 * @property {number} waiting_seconds
 * @property {string} [waiting_since]
 * @property {{tool: string, arguments: object, description?: string, question?: string, approver?: string, run_by?: string}[]} pending
 * @property {{good: boolean | null, agent: string | null}} [label]
 * @property {{good: boolean, comment: string}} [feedback]
 */

/** @param {{forked_from?: string}} thread */
export const origin = ({ forked_from: source }) =>
  source && h("a", { href: href("threads", source) }, "Forked from ", h("bdi", {}, source));

/** @param {Trace} trace */
export const times = (trace) =>
  `${duration(trace.working_seconds)} working${trace.waiting_seconds ? ` · ${duration(trace.waiting_seconds)} waiting` : ""}`;

/** The last steps of a turn that waits. A question is a step already. @param {Trace} trace */
export function waits({ pending, waiting_since: moment }) {
  const calls = pending.filter((call) => call.question === undefined).map((call) => {
    const approval = `${call.approver ? "an operator's" : "the customer's"} approval`;
    const state = badge(`waits for ${call.run_by ? "the client to run it" : approval}`, "warn");
    return h("li", { "data-kind": "approval" }, h("span.what", {}, h("code", {}, callText(call.tool, call.arguments)), state),
      call.description && h("p.detail.verbatim", {}, call.description));
  });
  return [calls, moment && h("li", {}, h("small", {}, "Waiting for ", since(moment)))];
}

/** @param {string} name @param {boolean | null} good @param {string | null} detail */
function verdict(name, good, detail) {
  const mark = good === null ? badge(name) : badge(`${name}: ${good ? "good" : "bad"}`, good ? "good" : "bad");
  return h("p.verdict", {}, mark, " ", detail && h("bdi.verbatim", {}, detail));
}

/** @param {Trace} trace */
export const verdicts = ({ label, feedback }) => [
  feedback && verdict("Customer's feedback", feedback.good, feedback.comment),
  label && verdict("Label", label.good, label.agent && `${label.agent} should have served it`),
];
