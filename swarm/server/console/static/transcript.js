// A thread's events as a conversation.

import { session } from "./api.js";
import { attached } from "./attachments.js";
import { labels } from "./chat/labels.js";
import { growingProse, prose } from "./chat/prose.js";
import { sources } from "./chat/sources.js";
import { announce, fill, h, icon } from "./dom.js";
import { badge, callText, clock, duration, REASONS } from "./format.js";

function bubble(kind, who, event, body, ...marks) {
  const head = h("header", {}, h("strong", {}, who), marks, clock(event.time));
  return h(`article.message.${kind}`, {}, head, body);
}

const verbatim = (text) => h("div.body.verbatim", { dir: "auto" }, text);

/** `footer` scrolls with the messages, after the last of them. */
export function transcript(live, ...footer) {
  const log = h("div.log", { role: "log", "aria-live": "off" });
  const column = h("div.column", {}, log, footer);
  const scroller = h("div.transcript", { tabindex: 0, role: "region", "aria-label": labels.conversation }, column);
  const [calls, asked] = [new Map(), new Set()];
  let writing = null;
  let following = true;
  let top = 0;

  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    following = atEnd || (following && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  });
  const resized = new ResizeObserver(() => following && scroller.scrollTo(0, scroller.scrollHeight));
  for (const node of [column, scroller]) resized.observe(node);
  live.signal.addEventListener("abort", () => resized.disconnect());

  const add = (node) => log.insertBefore(node, writing?.node ?? null);

  // To a customer the team is one assistant, since its agents' names are the shop's own business.
  const author = (event) =>
    live.customer ? (event.human ? labels.staff : labels.assistant) : event.by || event.agent || session.team.name;

  function withdraw() {
    writing?.node.remove();
    writing = null;
  }

  function toolLine(event) {
    const [outcome, result] = [h("small"), h("pre", { hidden: true })];
    const summary = h("summary", {}, icon("tool"), h("span", {}, event.agent), h("code", {}, event.tool), outcome);
    const given = event.arguments && h("pre", {}, callText(event.tool, event.arguments));
    calls.set(event.id, { outcome, result, tool: event.tool });
    add(h("details.step", {}, summary, given, result));
    return calls.get(event.id);
  }

  const handlers = {
    reset() {
      withdraw();
      for (const held of [calls, asked]) held.clear();
      fill(log);
    },
    interrupted: withdraw,
    user(event, fresh) {
      const blocked = (event.blocked || event.blocked_by) && badge(labels.blocked, "bad");
      const [kind, who] = live.staff ? ["customer", "Customer"] : ["own", labels.you];
      const text = event.withheld || event.text;
      const mark = live.staff && h("span.badge.accent.new", {}, "New");
      const node = add(bubble(kind, who, event, [attached(live, event.attachments), text && verbatim(text)], blocked, mark));
      node.dataset.seq = event.seq;
      node.classList.toggle("unread", live.staff && fresh);
      if (fresh && live.staff) announce(`Customer: ${event.text}`);
    },
    event(event) {
      if (live.staff) add(bubble("note", event.tool ? `Result of ${event.tool}` : "Application", event, verbatim(event.text), badge("Event")));
    },
    text(event) {
      if (event.branch) return;
      if (!writing) {
        const { body, add } = growingProse();
        writing = { add, node: log.appendChild(bubble("writing", author(event), {}, body, h("small", {}, labels.writing))) };
      }
      writing.add(event);
    },
    partial(event) {
      withdraw();
      add(bubble("agent", author(event), event, prose(event.markdown), badge(labels.unfinished)));
    },
    retry: (event) => event.branch || withdraw(),
    message(event, fresh) {
      if (event.branch && !event.human) {
        const summary = h("summary", {}, icon("chat"), h("span", {}, `${event.agent} reports`));
        return add(h("details.step", {}, summary, prose(event.markdown)));
      }
      withdraw();
      const marks = [event.human && !live.customer && badge("Person", "good"), event.blocked_by && badge(labels.blocked, "bad")];
      const kind = event.human && live.staff ? "own" : "agent";
      const body = event.human ? verbatim(event.text) : prose(event.markdown);
      for (const node of log.querySelectorAll(".customer")) node.classList.toggle("unread", node.dataset.seq >= event.unread_from);
      add(bubble(kind, author(event), event, [body, sources(event.sources)], marks));
      if (event.withheld) add(bubble("note", `Withheld by ${event.blocked_by}`, {}, verbatim(event.withheld)));
      if (fresh) announce(`${author(event)}: ${body.innerText}`);
    },
    shown(event, fresh) {
      const body = event.text ? prose(event.markdown) : null;
      add(bubble("agent.shown", author(event), event, [attached(live, event.attachments), body]));
      if (fresh) announce(`${author(event)}: ${body?.innerText ?? labels.attachments}`);
    },
    handoff(event, fresh) {
      const why = [REASONS[event.reason], event.by && `by ${event.by}`, event.task].filter(Boolean).join(" · ");
      const move = h("span", {}, `${event.source} to ${event.target}`);
      add(h("p.step.handoff", {}, icon("arrow"), move, why && h("small", {}, why)));
      if (fresh) announce(`Handed to ${event.target}`);
    },
    tool_call(event) {
      (calls.get(event.id) ?? toolLine(event)).outcome.textContent = "started";
    },
    progress(event) {
      const call = [...calls.values()].findLast((one) => one.tool === event.tool && !one.ended);
      if (call) call.outcome.textContent = event.text;
    },
    tool_result(event) {
      if (event.outcome === "report") return;
      const call = Object.assign(calls.get(event.id) ?? toolLine(event), { ended: true });
      const outcome = event.outcome === "ok" ? duration(event.seconds) : badge(event.outcome, "bad");
      fill(call.outcome, outcome, event.by && ` by ${event.by}`);
      fill(call.result, event.text).hidden = !event.text;
      if (event.attachments?.length) add(attached(live, event.attachments));
      if (event.private_reason) add(bubble("note", "Private reason", event, verbatim(event.private_reason)));
    },
    notice: (event) => add(h("p.step.notice", {}, event.text, event.withheld && h("q", {}, event.withheld))),
    note(event) {
      const mark = badge(event.for_agents ? "Note, sent to the agents" : "Note", "warn");
      add(bubble("note", event.by, event, verbatim(event.text), mark));
    },
    turn(event, fresh) {
      withdraw();
      for (const call of event.pending.filter((one) => one.question && !asked.has(one.id))) {
        asked.add(call.id);
        add(bubble("agent", author(call), event, prose(call.markdown), badge(labels.question, "accent")));
        if (fresh) announce(`${author(call)}, ${labels.question}: ${call.question}`);
      }
      // A customer sees no calls, so the request stays in the conversation once its card has gone.
      for (const call of event.pending.filter((one) => live.customer && one.description && !asked.has(one.id))) {
        asked.add(call.id);
        add(bubble("agent.request", author(call), event, verbatim(call.description)));
      }
    },
  };

  live.listen((event, fresh) => handlers[event.type]?.(event, fresh));
  return Object.assign(scroller, { follow: () => (following = true) });
}
