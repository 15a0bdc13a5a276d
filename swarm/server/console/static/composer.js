import { newId } from "./api.js";
import { labels } from "./chat/labels.js";
import { tellUndelivered } from "./chat/undelivered.js";
import { h } from "./dom.js";
import { kept, load, save } from "./saved.js";

/**
 * A box to write in. `prepare(text)` gives the request for it, as {action, body}, or nothing if there is none to make.
 * The request is kept with its idempotency key until the server has it, and is sent again after a reload.
 */
export function composer(live, { name, label, verb, prepare, sent, refused, above, beside }) {
  const [draft, outbox] = [`draft:${name}:${live.id}`, `outbox:${name}:${live.id}`];
  const input = kept(draft, "textarea", { rows: 1, dir: "auto", "aria-label": label, placeholder: label });
  const submit = h("button.button.primary", {}, verb);
  const problem = h("p.problem", { role: "alert" }, load(`${draft}:refused`));
  const form = h("form.composer", {}, problem, above, h("div.box", {}, input, h("div.actions", {}, beside, submit)));

  function write(text) {
    save(draft, (input.value = text) || null);
    fit();
  }

  function fit() {
    input.style.height = "auto";
    if (input.value && input.scrollHeight) input.style.height = `${input.scrollHeight}px`;
  }

  async function deliver(request) {
    save(outbox, request);
    save(`${draft}:refused`, null);
    problem.textContent = "";
    submit.ariaDisabled = "true";
    submit.textContent = labels.sending;
    try {
      await live.post(request.action, request.body, request.key);
      // What was typed while it was on its way stays.
      const now = load(draft, "");
      if (now.startsWith(request.text)) write(now.slice(request.text.length).trimStart());
      sent?.(request);
    } catch (error) {
      problem.textContent = error.message;
      refused?.(error);
      if (live.signal.aborted && !live.customer && error.status && error.status !== 401) {
        save(`${draft}:refused`, error.message);
        tellUndelivered(live, `${error.message} Your text is kept there.`);
      }
    }
    save(outbox, null);
    submit.ariaDisabled = null;
    submit.textContent = verb;
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const request = !submit.ariaDisabled && prepare(input.value.trim());
    if (request) deliver({ ...request, text: input.value, key: newId() });
  });
  input.addEventListener("input", fit);
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  requestAnimationFrame(fit);
  if (load(outbox)) deliver(load(outbox));
  return Object.assign(form, { input });
}
