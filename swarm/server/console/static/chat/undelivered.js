// @ts-check
// Tells of a message or a decision that was refused after its thread was left.

import { button, h, icon, rescueFocus } from "../dom.js";
import { titleOf } from "../format.js";

/** The console shows this above every view. A notice stays until it is followed or dismissed. */
export const undelivered = h("div.undelivered", { role: "alert" });

/**
 * @param {{id: string, address: string, thread: object | null}} live
 * @param {string} why
 */
export function tellUndelivered(live, why) {
  const dismiss = () => {
    notice.remove();
    rescueFocus();
  };
  const link = h("a", { href: live.address, onclick: dismiss }, h("bdi", {}, live.thread ? titleOf(live.thread) : live.id));
  const close = Object.assign(button(icon("cross"), dismiss, "quiet"), { ariaLabel: "Dismiss" });
  const notice = h("p", {}, h("span", {}, "Not sent in ", link, `: ${why}`), close);
  undelivered.append(notice);
}
