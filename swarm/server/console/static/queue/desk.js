// @ts-check
// The open thread of the inbox: its conversation, what can be done with it, and its customer.

import { answering } from "../answering.js";
import { api } from "../api.js";
import { approvals } from "../approvals.js";
import { button, empty, fill, h, icon, rescueFocus } from "../dom.js";
import { statusBadge, titleOf } from "../format.js";
import { mailbox } from "../mailbox.js";
import { progress } from "../progress.js";
import { ringPanel } from "../ring.js";
import { href } from "../routes.js";
import { transcript } from "../transcript.js";
import { readInbox, waiting } from "../waiting.js";
import { customerPanel } from "./customer.js";
import { holder, inboxHref } from "./rows.js";
import { claimNext, closer, toggleClaim } from "./work.js";

/** @typedef {import("./work.js").Live} Live */

/**
 * @param {string} label
 * @param {string} key
 * @param {() => unknown} action
 */
export function keyedButton(label, key, action, kind = "plain") {
  const node = button([h("span", {}, label), h("kbd", { "aria-hidden": "true" }, key)], action, kind);
  return Object.assign(node, { ariaKeyShortcuts: key });
}

/** @param {Live} live */
export function desk(live) {
  const [title, status, who] = [h("h2", { tabindex: -1, dir: "auto" }, live.id), h("span"), h("small", { role: "status" })];
  const missing = Object.assign(empty("inbox", "There is no such thread"), { hidden: true });
  const log = transcript(live, missing, approvals(live), progress(live), mailbox(live));
  const customer = customerPanel(live);
  const beside = h("aside.beside", { "aria-label": "About the customer", tabindex: 0 }, customer.element, ringPanel(live));
  /** @type {string | null} */
  let claimedBy = null;
  let reads = 0;

  const claim = keyedButton("Claim", "c", () => toggleClaim(live.id, claimedBy));
  const close = keyedButton("Close", "x", closer(live, log));
  const next = keyedButton("Next", "n", () => claimNext(live.id));
  const about = button("Customer", () => (about.ariaExpanded = String(beside.classList.toggle("open"))), "quiet");
  about.ariaExpanded = "false";
  claim.hidden = close.hidden = true;

  async function readContext() {
    const read = ++reads;
    /** @type {import("./customer.js").Context} */
    const context = await api(`inbox/${encodeURIComponent(live.id)}`, { staff: true, signal: live.signal });
    if (read !== reads) return;
    const [focused, words] = [[claim, close].includes(document.activeElement), holder((claimedBy = context.claimed_by))];
    const said = context.in_inbox ? words : "Not in the inbox";
    if (who.textContent !== said) who.textContent = said;
    claim.firstChild.textContent = claimedBy === waiting.operator ? "Release" : claimedBy ? "Take" : "Claim";
    claim.hidden = close.hidden = !context.in_inbox;
    if (focused) rescueFocus();
    customer.show(context);
  }

  live.listen((/** @type {{type: string}} */ event) => {
    if (event.type !== "state") return;
    const thread = /** @type {{status: string} | null} */ (live.thread);
    missing.hidden = Boolean(thread);
    if (!thread) return;
    title.textContent = titleOf(thread);
    fill(status, statusBadge(thread.status));
    readInbox(live.signal).catch(() => {});
  });
  waiting.addEventListener("change", () => live.thread && readContext().catch(() => {}), { signal: live.signal });

  const back = h("a.button.quiet.toggle", { href: inboxHref(""), "aria-label": "Back to the inbox" }, icon("back"));
  const trace = h("a.button.quiet", { href: href("threads", live.id) }, "Trace");
  // On a phone the list, which has the page's heading, gives way to the thread.
  const pane = h("section.pane", {}, h("h1.unseen", {}, "Inbox"), h("header.bar", {}, back, title, status, trace),
    h("div.work", {}, who, about, claim, close, next), log, answering(live, log.follow));
  return { parts: [pane, beside], title, claim, close };
}
