// A card for each call that waits for a decision. Cards stay in place while the thread moves, so that typing is safe.

import { newId } from "./api.js";
import { guardChoices } from "./chat/choices.js";
import { parseExactly } from "./chat/exact.js";
import { labels } from "./chat/labels.js";
import { tellUndelivered } from "./chat/undelivered.js";
import { announce, button, field, fill, h, page, report, rescueFocus } from "./dom.js";
import { badge, pairs } from "./format.js";
import { kept, load, save } from "./saved.js";

function parseArguments(text) {
  let given;
  try {
    given = parseExactly(text);
  } catch (error) {
    throw new Error(`The arguments are not valid JSON. ${error.message}`);
  }
  if (!given || typeof given !== "object" || Array.isArray(given)) throw new Error("The arguments are a JSON object.");
  return given;
}

function card(live, call, { decided, tell, own }) {
  const name = (part) => `${part}:${live.id}:${call.id}`;
  const problem = h("p.problem", { role: "alert" });
  const written = JSON.stringify(call.arguments, null, 2);
  const rows = Math.min(written.split("\n").length, 12);
  const edited = kept(name("arguments"), "textarea.code", { rows, spellcheck: "false" }, written);
  const reason = kept(name("reason"), "textarea", { rows: 2 });
  const secret = live.staff && call.approver === "operator";
  let deciding = false;

  const decide = (verdict) => async () => {
    if (deciding) return;
    deciding = true;
    own.add(call.id);
    problem.textContent = "";
    try {
      await live.post("finish", { decisions: { [call.id]: verdict() }, detach: true }, newId());
      for (const part of ["arguments", "reason", "mode"]) save(name(part), null);
      decided();
    } catch (error) {
      own.delete(call.id);
      if (live.signal.aborted && !live.customer && error.status && error.status !== 401) tellUndelivered(live, error.message);
      // The card of a call that is decided is about to go, and its message would go with it.
      if (error.code === "already_decided" || !problem.isConnected) tell(error.message);
      else problem.textContent = error.message;
      if (error.status) live.refresh().catch(report);
    }
    deciding = false;
  };
  const go = (mode) => () => {
    save(name("mode"), mode);
    show(mode);
    panes[mode].querySelector("textarea, button").focus();
  };
  const actions = (...buttons) => h("div.actions", {}, buttons);
  if (live.customer) {
    return h("section.approval", { role: "group", "aria-label": call.description, tabindex: -1 },
      h("p.verbatim", { dir: "auto" }, call.description),
      actions(button(labels.approve, decide(() => true), "primary"), button(labels.decline, decide(() => false))), problem);
  }
  const panes = {
    choose: h("div", {}, pairs(call.arguments),
      actions(button("Approve", decide(() => true), "primary"), button("Edit", go("edit")), button("Deny", go("deny")))),
    edit: h("div", {}, field("Arguments, as JSON", edited),
      actions(button("Approve with changes", decide(() => parseArguments(edited.value)), "primary"),
        button("Back", go("choose")))),
    deny: h("div", {}, field(secret ? "Private reason (staff only, optional)" : "Reason (optional)", reason),
      actions(button("Deny the call", decide(() => reason.value.trim() || false), "danger"),
        button("Back", go("choose")))),
  };
  const show = (mode) => Object.entries(panes).forEach(([key, pane]) => (pane.hidden = key !== mode));
  show(load(name("mode"), "choose"));
  const title = h("h2", {}, `${call.agent} wants to run `, h("code", {}, call.tool));
  return h(
    "section.approval",
    { "aria-label": `Approval of ${call.tool}`, tabindex: -1 },
    h("header", {}, title, badge(live.staff && !secret ? "The customer's decision" : "Needs approval", "warn")),
    call.description && h("p.verbatim", {}, call.description),
    Object.values(panes),
    problem,
  );
}

/** What became of a call that somebody else decided. */
function outcomeOf({ type, tool, outcome, by, approved_by: approver }) {
  if (type === "tool_call") return `${tool} was approved by ${approver || "the customer"}.`;
  if (outcome !== "denied") return `${tool} no longer waits for a decision.`;
  return by ? `${tool} was denied by ${by}.` : `${tool} was not approved, and did not run.`;
}

export function approvals(live) {
  const element = h("div.approvals");
  const [cards, settled] = [new Map(), new Set()];
  const [told, own] = [h("div"), new Set()];
  const tell = (text) => fill(told, text && h("p.problem", { role: "alert" }, text));
  const moved = guardChoices(element);

  function draw() {
    const mine = (call) => !("question" in call || "run_by" in call) && (live.staff || call.approver !== "operator");
    const waiting = (live.thread?.pending ?? []).filter((call) => mine(call) && !settled.has(call.id));
    // While a turn runs, the server lists no pending calls, though they may go on waiting after it.
    const gone = (id) => settled.has(id) || (!live.running && !waiting.some((call) => call.id === id));
    for (const [id, node] of [...cards].filter(([id]) => gone(id))) {
      const focused = node.contains(page.root.activeElement);
      node.remove();
      cards.delete(id);
      moved();
      // The next card gets the focus, and not its button, which a second key press would choose.
      if (focused) (element.firstChild ?? page.root.querySelector(".composer textarea"))?.focus();
      if (focused) rescueFocus();
    }
    for (const call of waiting.filter(({ id }) => !cards.has(id))) {
      cards.set(call.id, element.appendChild(card(live, call, { decided: () => settle(call.id), tell, own })));
      moved();
      announce(live.customer ? call.description : `${call.tool} needs approval. ${call.description ?? ""}`);
    }
  }

  function settle(id) {
    settled.add(id);
    draw();
  }

  live.listen((event) => {
    if (event.type === "turn") for (const call of event.pending) settled.delete(call.id);
    if (event.type === "state") draw();
    // A customer is not told of calls. Their own words may have decided one, and the turn's end says what still waits.
    if (event.type === "user" && live.customer) for (const id of cards.keys()) settle(id);
    if ((event.type === "tool_call" || event.type === "tool_result") && cards.has(event.id)) {
      if (live.staff && !own.has(event.id)) tell(outcomeOf(event));
      settle(event.id);
    }
    if (event.type === "user" || event.human) tell("");
  });
  return h("div", {}, element, told);
}
