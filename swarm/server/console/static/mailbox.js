// What waits in a thread's mailbox. A customer sees only their own messages, and staff see the timers apart from the rest.

import { api, threadPath } from "./api.js";
import { labels } from "./chat/labels.js";
import { button, h, redraw } from "./dom.js";
import { badge } from "./format.js";

const KINDS = { event: "Event", timer: "Timer", background: "In the background" };

export function mailbox(live, timers = false) {
  const element = h("div", { role: "group", "aria-label": timers ? "Timers" : labels.mailbox });

  async function cancel(id) {
    await api(threadPath(live.id, "/cancel-timer"), { body: { id }, staff: true });
    await live.refresh();
  }

  function item(one) {
    const text = one.text || one.tool || one.attachments?.map((file) => file.name).join(", ");
    const due = one.due && new Date(one.due).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    return h("p.step.mail", {}, badge(KINDS[one.kind] ?? labels.waiting), h("span", { dir: "auto" }, text), due && h("small", {}, due),
      due && button("Cancel timer", () => cancel(one.id), "quiet"));
  }

  live.listen((event) => {
    if (event.type !== "state") return;
    const shown = (live.thread?.mailbox ?? []).filter((one) => (live.staff ? timers === (one.kind === "timer") : one.kind === "message"));
    redraw(element, shown, () => shown.map(item));
  });
  return element;
}
