// What an operator can do to a thread, or to one of its turns. Each entry becomes a button in the Threads view.

import { api, session, threadPath } from "./api.js";
import { ask, h, toast } from "./dom.js";
import { titleOf } from "./format.js";
import { listAddress } from "./review/place.js";
import { currentRoute, go } from "./routes.js";

export async function takeOver(id) {
  const { taken } = await api(threadPath(id, "/takeover"), { body: {}, staff: true });
  if (!taken) toast("A tool is still running. The thread is yours when it ends.");
  const { view, query } = currentRoute();
  go("inbox", id, view === "inbox" ? query : {});
}

async function fork(id, at) {
  const copy = await api(threadPath(id, "/fork"), { body: { at }, staff: true });
  toast("Forked. This is the copy.");
  go("threads", copy.thread_id);
}

async function remove(thread) {
  const { facts_lost_on_delete: facts } = await api(threadPath(thread.thread_id), { staff: true });
  const warning = [h("p", {}, `“${titleOf(thread)}” and all its messages will be gone for good.`)];
  if (facts.length) {
    const list = h("ul.lost", { tabindex: 0, "aria-label": "Facts that go too" }, facts.map((fact) => h("li", { dir: "auto" }, fact)));
    warning.push(h("p", {}, "So will what was remembered from it:"), list);
  }
  if (!(await ask("Delete this thread?", warning, "Delete thread", "danger"))) return;
  await api(threadPath(thread.thread_id), { method: "DELETE", staff: true });
  toast("Deleted.");
  location.hash = listAddress();
}

async function label(trace, verdict) {
  await api(threadPath(trace.thread_id, "/labels"), { body: { turn: trace.turn, ...verdict }, staff: true });
  toast(`Turn ${trace.turn} is marked ${verdict.good ? "good" : "bad"}.`);
  await trace.reread();
}

async function markWrong(trace) {
  const agents = session.team.agents.map(({ name }) => h("option", { value: name }, name));
  const choice = h("select", {}, h("option", { value: "" }, "The agent was right, and its answer was not"), agents);
  const question = h("label.field", {}, "Who should have served it?", choice);
  if (!(await ask(`Mark turn ${trace.turn} as bad`, question, "Save label"))) return;
  await label(trace, { good: false, agent: choice.value || null });
}

/** `when` and `run` get the thread. */
export const THREAD_ACTIONS = [
  { label: "Open in inbox", when: (thread) => ["needs_human", "needs_approval", "failed"].includes(thread.status),
    run: (thread) => go("inbox", thread.thread_id) },
  { label: "Take over", when: (thread) => thread.status !== "needs_human", run: (thread) => takeOver(thread.thread_id) },
  { label: "Fork", run: (thread) => fork(thread.thread_id) },
  { label: "Delete", kind: "caution", run: remove },
];

/** `when` and `run` get the turn's trace, which has `thread_id` the turn's number as `turn`, and `reread()`. */
export const TURN_ACTIONS = [
  { label: "Good", run: (trace) => label(trace, { good: true }) },
  { label: "Wrong", run: markWrong },
  { label: "Fork from here", run: (trace) => fork(trace.thread_id, trace.turn) },
];
