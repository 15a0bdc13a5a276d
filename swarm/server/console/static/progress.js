// The line under a conversation that says what it waits for, and offers to carry on a turn that has stopped.

import { api, threadPath } from "./api.js";
import { button, h, icon, redraw } from "./dom.js";

const STALLED_MS = 30_000;

const carryOn = (live) => api(threadPath(live.id, "/finish"), { body: { detach: true }, staff: live.staff });

export function progress(live) {
  const element = h("div", { role: "status" });
  let [stalled, timer, error, retrying] = [false, null, null, false];

  function state() {
    const { status, pending } = live.thread ?? {};
    if (live.running && stalled) return ["stopped", "Nothing has happened for a while."];
    if (live.running) return ["working", retrying ? "The model did not answer. Trying again" : "Working"];
    if (status === "failed") return ["stopped", error || "This turn failed."];
    if (status === "cancelled") return ["stopped", "This turn was stopped."];
    if (live.staff) return [];
    if (status === "needs_human") return ["waiting", "A member of staff will answer you here."];
    if (pending?.some((call) => call.approver === "operator")) {
      return ["waiting", "This waits for a decision by a member of staff. You can go on writing."];
    }
    return status === "needs_input" ? ["waiting", "Your next message answers the question."] : [];
  }

  function draw() {
    const [kind, text] = state();
    const symbol = kind === "working" ? h("span.pulse") : icon("clock");
    const action = () => kind === "stopped" && button("Carry on", () => carryOn(live));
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
