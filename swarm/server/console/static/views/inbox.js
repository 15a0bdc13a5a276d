// What waits for staff, and the thread that is being dealt with.

import { answering } from "../answering.js";
import { approvals } from "../approvals.js";
import { button, empty, fill, h, icon, redraw } from "../dom.js";
import { badge, since, statusBadge, titleOf } from "../format.js";
import { LiveThread } from "../live.js";
import { mailbox } from "../mailbox.js";
import { progress } from "../progress.js";
import { ringPanel } from "../ring.js";
import { href } from "../routes.js";
import { transcript } from "../transcript.js";
import { canShowMore, readInbox, showMore, waiting } from "../waiting.js";

function need(row) {
  if (row.answered) return badge("Answered");
  if (row.waits_for === "failure") return badge("Failure", "bad");
  return row.waits_for === "approval" ? badge("Approval", "warn") : badge("Reply", "accent");
}

function conversation(live) {
  const [title, status] = [h("h2", { tabindex: -1 }, live.id), h("span")];
  const missing = Object.assign(empty("inbox", "There is no such thread"), { hidden: true });
  const log = transcript(live, missing, approvals(live), progress(live), mailbox(live));
  live.listen((event) => {
    if (event.type !== "state") return;
    missing.hidden = Boolean(live.thread);
    if (!live.thread) return;
    title.textContent = titleOf(live.thread);
    fill(status, statusBadge(live.thread.status));
    readInbox(live.signal).catch(() => {});
  });
  const back = h("a.button.quiet.toggle", { href: href("inbox"), "aria-label": "Back to the inbox" }, icon("back"));
  const trace = h("a.button.quiet", { href: href("threads", live.id) }, "Trace");
  return h("section.pane", {}, h("header.bar", {}, back, title, status, trace), log, answering(live, log.follow));
}

function create(signal) {
  const [list, stage] = [h("ul.rows"), h("div.stage")];
  const more = button("Show more", showMore, "quiet");
  const head = h("div.bar", {}, h("h1", { tabindex: -1 }, "Inbox"), h("small", {}, "Longest wait first"));
  const element = h("div.view.inbox", {}, h("nav.side", { "aria-label": "Waiting threads" }, head, list, more), stage);
  let current = "";

  const item = (row) =>
    h("li", {}, h("a", { href: href("inbox", row.thread_id), "aria-current": row.thread_id === current && "true" },
      h("span.title", {}, titleOf(row)),
      h("small", {}, need(row), h("span.who", {}, row.agent), !row.answered && h("span.wait", {}, icon("clock"), since(row.since)))));

  function draw() {
    const { rows } = waiting;
    more.hidden = !canShowMore();
    const clear = () => h("li", {}, empty("check", "Nothing waits", "Approvals, requests for a person and failures appear here."));
    if (rows) redraw(list, [rows, current], () => (rows.length ? rows.map(item) : clear()));
  }

  function open(id, signal) {
    current = id;
    element.dataset.open = id ? "" : "list";
    draw();
    if (!id) return fill(stage, empty("inbox", "Choose a thread", "Approve, reply or hand on from here."));
    const live = new LiveThread(id, { staff: true, signal });
    fill(stage, conversation(live), ringPanel(live));
    stage.querySelector("h2").focus();
  }

  waiting.addEventListener("change", draw, { signal });
  return { element, open };
}

export const inbox = { name: "inbox", title: "Inbox", icon: "inbox", staff: true, create };
