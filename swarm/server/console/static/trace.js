// A turn's steps, with the time and tokens of each.

import { TURN_ACTIONS } from "./actions.js";
import { attached } from "./attachments.js";
import { blocks } from "./chat/prose.js";
import { sources } from "./chat/sources.js";
import { button, h } from "./dom.js";
import { badge, callText, count, duration, money, REASONS, statusBadge } from "./format.js";
import { times, verdicts, waits } from "./review/standing.js";

const LONG = 280;
const VERBS = {
  answer: "answers",
  person: "answers",
  stop: "is stopped",
  failure: "fails",
  partial: "breaks off",
  sent_back: "has its reply sent back",
  pause: "asks",
  input: "is told",
  joined: "takes over",
};
const PHRASES = { held: "The customer adds", staff_note: "A note", blocked: "The message", notice: "Notice", apology: "An apology" };

export function actionButtons(actions, subject, kind) {
  return actions.filter((action) => action.when?.(subject) ?? true).map((action) => {
    const node = button(action.label, () => action.run(subject), action.kind ?? kind);
    node.dataset.key = `${action.label} ${subject.turn ?? ""}`;
    return node;
  });
}

function headline(step) {
  const agent = step.agent && h("strong", {}, step.agent, " ");
  switch (step.kind) {
    case "handoff":
      return [agent, "→ ", h("strong", {}, step.to), REASONS[step.reason] && badge(REASONS[step.reason])];
    case "tool":
      return [h("code", {}, callText(step.tool, step.arguments)), step.outcome !== "ok" && badge(step.outcome, "bad")];
    case "approval":
      return [h("code", {}, step.arguments ? callText(step.tool, step.arguments) : step.tool), badge("approved", "good")];
    case "passages":
      return [agent, `is shown ${step.passages.length} ${step.passages.length === 1 ? "passage" : "passages"}`];
    case "event":
      if (!step.tool) return "An event";
      return ["The result of ", h("code", {}, step.tool), step.outcome !== "ok" && badge(step.outcome, "bad")];
    case "model":
      return [agent, `calls ${[...new Set(step.calls)].join(", ")}`];
    default:
      return PHRASES[step.kind] ?? [agent, VERBS[step.kind] ?? step.kind];
  }
}

function detail(text, label = "") {
  if (!text) return null;
  if (text.length <= LONG) return h("p.detail.verbatim", {}, label + text);
  const summary = h("summary", {}, `${label}${text.slice(0, LONG / 3)}…`);
  return h("details.detail", {}, summary, h("p.verbatim", {}, text));
}

const tokens = ({ input_tokens: input, output_tokens: output }) =>
  input == null ? "" : `${count(input)} in · ${count(output)} out`;

function stepItem(step, live) {
  const marks = [step.by && badge(`by ${step.by}`), step.blocked_by && badge(`blocked by ${step.blocked_by}`, "bad")];
  const figures = [h("small.tokens", {}, tokens(step)), h("small.seconds", {}, duration(step.seconds))];
  return h(
    "li",
    { "data-kind": step.kind },
    h("div.line", {}, h("span.what", {}, headline(step), marks), figures),
    step.markdown ? h("div.detail.prose", {}, blocks(step.markdown)) : detail(step.text),
    attached(live, step.attachments),
    sources(step.passages ?? step.sources),
    detail(step.withheld, "Withheld: "),
    detail(step.private_reason, "Private reason: "),
    step.steps && h("ol.steps", {}, step.steps.map((one) => stepItem(one, live))),
  );
}

export function turnCard(trace, live, reread) {
  const figures = [times(trace), tokens(trace), trace.cost != null && money(trace.cost),
    trace.versions && `version ${trace.versions.join(" → ")}`];
  return h(
    "section.card.turn",
    { "aria-label": `Turn ${trace.turn}` },
    h("header", {}, h("h2", {}, `Turn ${trace.turn}`), statusBadge(trace.status), trace.copied && badge("Copied"),
      h("small", {}, figures.filter(Boolean).join(" · ")),
      h("div.actions", {}, actionButtons(TURN_ACTIONS, { ...trace, reread }, "quiet"))),
    h("div.asked", {}, detail(trace.user ?? "(for an event)"), attached(live, trace.attachments)),
    h("ol.steps", {}, trace.steps.map((step) => stepItem(step, live)), waits(trace)),
    trace.error && h("p.problem", {}, trace.error),
    verdicts(trace),
  );
}
