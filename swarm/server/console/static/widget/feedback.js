// @ts-check
// Asks whether the latest answer helped, and then takes a comment.

import { newId } from "../api.js";
import { labels } from "../chat/labels.js";
import { announce, button, fill, h, icon, page } from "../dom.js";
import { load, save } from "../saved.js";

/**
 * @param {import("../chat/conversation.js").Live} live
 * @param {number} seq The position at which the turn ended.
 */
function form(live, seq) {
  const name = `feedback:${live.id}:${seq}`;
  const more = h("div.comment");
  const comment = h("input", { dir: "auto", maxlength: 2000, "aria-label": labels.comment, placeholder: labels.comment });
  const send = button(labels.sendComment, async () => {
    if (!comment.value.trim()) return;
    await live.post("feedback", { good: load(name), comment: comment.value.trim() }, newId());
    fill(more, h("small", {}, labels.thanks));
    announce(labels.thanks);
    page.root.querySelector("textarea")?.focus();
  });
  comment.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter" && !event.isComposing) send.click();
  });

  const thumbs = [true, false].map((good) => {
    const label = good ? labels.helpful : labels.notHelpful;
    const thumb = button(icon("thumb"), async () => {
      await live.post("feedback", { good }, newId());
      save(name, good);
      for (const one of thumbs) one.ariaPressed = String(one === thumb);
      fill(more, comment, send);
    }, good ? "quiet" : "quiet.down");
    return Object.assign(thumb, { ariaLabel: label, title: label, ariaPressed: String(load(name) === good) });
  });
  return [thumbs, more];
}

/** @param {import("../chat/conversation.js").Live} live */
export function feedback(live) {
  const element = h("div.feedback");
  live.listen((event) => {
    if (event.type === "turn" && event.status === "done" && event.reply) fill(element, form(live, event.seq ?? 0));
    else if (["reset", "user", "text", "message", "turn"].includes(event.type)) fill(element);
  });
  return element;
}
