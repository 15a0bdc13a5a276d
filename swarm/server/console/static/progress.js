// The line under a conversation that says what it waits for, and offers to carry on a turn that has stopped.

import { api, threadPath } from "./api.js";
import { labels } from "./chat/labels.js";
import { button, h, icon, redraw } from "./dom.js";

const STALLED_MS = 30_000;

const carryOn = (live) => api(threadPath(live.id, "/finish"), { body: { detach: true }, staff: live.staff });

export function progress(live) {
  const element = h("div", { role: "status" });
  let [stalled, timer, error, retrying] = [false, null, null, false];

  function state() {
    const { status, pending } = live.thread ?? {};
    if (live.running && stalled) return ["stopped", labels.stalled];
    if (live.running) return ["working", retrying ? labels.retrying : labels.working];
    if (status === "failed") return ["stopped", error || labels.failed];
    if (status === "cancelled") return ["stopped", labels.stopped];
    if (live.staff) return [];
    if (status === "needs_human") return ["waiting", labels.withStaff];
    if (pending?.some((call) => call.approver === "operator")) {
      return ["waiting", labels.staffDecide];
    }
    return status === "needs_input" ? ["waiting", labels.answerNext] : [];
  }

  function draw() {
    const [kind, text] = state();
    const symbol = kind === "working" ? h("span.pulse") : icon("clock");
    const action = () => kind === "stopped" && button(labels.carryOn, () => carryOn(live));
    redraw(element, [kind, text], () => kind && h(`div.state.${kind}`, {}, symbol, h("span", {}, text), action()));
  }

  live.listen((event) => {
    if (event.type === "turn") error = event.error;
    [stalled, retrying] = [false, event.type === "retry"];
    clearTimeout(timer);
    timer = setTimeout(() => {
      stalled = true;
      draw();
    }, STALLED_MS);
    // The end of a turn is followed by a new read of the thread, which has the status to show.
    if (live.loaded && event.type !== "turn") draw();
  });
  return element;
}
