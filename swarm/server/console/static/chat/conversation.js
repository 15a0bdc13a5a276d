// @ts-check
// A user's side of a conversation, as the console's chat and the widget both show it.

import { api, threadPath } from "../api.js";
import { approvals } from "../approvals.js";
import { picker } from "../attachments.js";
import { composer } from "../composer.js";
import { button, page, report, toast } from "../dom.js";
import { mailbox } from "../mailbox.js";
import { progress } from "../progress.js";
import { transcript } from "../transcript.js";
import { READING_MS } from "./choices.js";
import { labels } from "./labels.js";

/**
 * @typedef {{question?: string, approver?: string}} Pause
 * @typedef {{type: string, seq?: number, pending?: Pause[], status?: string, reply?: string}} ThreadEvent
 * @typedef {{seq: number, status: string, pending: Pause[]}} Thread
 * @typedef {object} Live What is used here of a LiveThread.
 * @property {string} id
 * @property {number} seq
 * @property {boolean} running
 * @property {Thread | null} thread
 * @property {() => Promise<void>} refresh
 * @property {(action: string, body: object, key: string) => Promise<unknown>} post
 * @property {(listener: (event: ThreadEvent, fresh: boolean) => void) => void} listen
 */

/** @param {Pause[] | undefined} pending */
const asksApproval = (pending) => pending?.some((call) => !("question" in call || "run_by" in call) && call.approver !== "operator");

/**
 * Gives the position up to which the user has read. A plain "yes" decides only the approvals before it, so one counts
 * only when its card has been on the screen for a moment.
 * @param {Live} live
 */
function readPosition(live) {
  let [read, unread, timer] = [0, false, 0];
  live.listen((event) => {
    if (event.type === "reset") {
      clearTimeout(timer);
      [read, unread] = [0, false];
    } else if (event.type === "turn") {
      unread = Boolean(asksApproval(event.pending));
    } else if (event.type === "state" && live.thread && asksApproval(live.thread.pending)) {
      const { seq } = live.thread;
      timer = setTimeout(() => (read = Math.max(read, seq)), READING_MS);
    }
    if (!unread) read = Math.max(read, event.seq ?? 0);
  });
  return () => read;
}

/**
 * `before` and `after` stand under the messages, around what the thread waits for. `fields` go with each message.
 * @param {Live} live
 * @param {{before?: Node, after?: Node, fields?: () => object}} options
 */
export function conversationParts(live, { before, after, fields }) {
  const [files, read] = [picker(live), readPosition(live)];
  const log = transcript(live, before, approvals(live), progress(live), mailbox(live), after);
  const stopper = button(labels.stop, async () => {
    const { reason } = await api(threadPath(live.id, "/cancel"), { body: {} });
    if (reason && live.running) toast(reason, "error");
    box.input.focus();
  });
  const box = composer(live, {
    name: "chat",
    label: labels.message,
    verb: labels.send,
    above: files.list,
    beside: [stopper, files.controls],
    refused: undefined,
    /** @param {string} text */
    prepare(text) {
      const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
      const body = { text, attachments: files.files(), after: read(), decides: true, timezone_hint: timeZone, ...fields?.() };
      return (text || body.attachments.length > 0) && { action: "messages", body };
    },
    /** @param {{body: {attachments?: object[]}}} request */
    sent(request) {
      files.sent(request.body.attachments ?? []);
      log.follow();
      live.refresh().catch(report); // A message that waits in the mailbox sends no event.
    },
  });
  stopper.hidden = true;
  live.listen(() => {
    if (!live.running && page.root.activeElement === stopper) box.input.focus();
    stopper.hidden = !live.running;
  });
  return { log, box, accept: files.accept };
}
