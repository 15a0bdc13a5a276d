// @ts-check
// The system's notifications of new work. They may appear on a lock screen, so they hold nothing of any customer's.

import { session } from "../api.js";
import { button, toast } from "../dom.js";
import { go } from "../routes.js";

export function notify() {
  if (document.hasFocus() || globalThis.Notification?.permission !== "granted") return;
  const team = /** @type {{name: string} | null} */ (session.team);
  const options = { body: "There is new work in the inbox.", tag: "inbox", renotify: true };
  try {
    const note = new Notification(team?.name ?? "", options);
    note.addEventListener("click", () => {
      focus();
      if (!location.hash.startsWith("#/inbox")) go("inbox");
      note.close();
    });
  } catch {
    // Android lets only a service worker notify. The tab's title still tells.
  }
}

/** It is shown until the browser has been given an answer. */
export function notifyButton() {
  const node = button("Notify me", async () => {
    const answer = await Notification.requestPermission();
    node.hidden = answer !== "default";
    if (answer === "granted") toast("You will be told of new work while this tab is open.");
  }, "quiet");
  node.hidden = globalThis.Notification?.permission !== "default";
  return node;
}
