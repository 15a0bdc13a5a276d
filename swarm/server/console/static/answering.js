// Where an operator replies, hands on, leaves a note, or takes the thread over.

import { takeOver } from "./actions.js";
import { composer } from "./composer.js";
import { button, field, h, redraw, rescueFocus } from "./dom.js";
import { kept, load, save } from "./saved.js";

function replyBox(live, sent) {
  const name = (part) => `${part}:${live.id}`;
  const target = kept(name("target"), "select");
  const task = kept(name("task"), "input", { placeholder: "Optional" });
  const taskField = field("Task", task);
  const showTask = () => (taskField.hidden = !target.value);
  const box = composer(live, {
    name: "reply",
    label: "Reply to the customer",
    verb: "Send",
    above: h("div.hand-on", {}, field("Hand on to", target), taskField),
    prepare(text) {
      const onward = target.value && { hand_to: target.value, task: task.value.trim() };
      return (text || onward) && { action: "reply", body: { text, ...onward, after: load(name("read"), live.seq) } };
    },
    sent() {
      for (const part of ["target", "task", "read"]) save(name(part), null);
      target.value = task.value = "";
      showTask();
      sent();
    },
    // The operator has now been told of the colleague's answer, and may send all the same.
    refused: (error) => error.status === 409 && save(name("read"), null),
  });
  // A reply answers the thread as it was when its writing began, so a colleague's answer since then refuses it.
  box.addEventListener("input", () => {
    const begun = box.input.value || target.value;
    save(name("read"), begun ? load(name("read"), live.seq) : null);
    showTask();
  });
  live.listen((event) => {
    const names = live.thread?.hand_to ?? [];
    if (event.type !== "state" || live.running) return;
    redraw(target, names, () => [h("option", { value: "" }, "Nobody"), names.map((one) => h("option", {}, one))]);
    target.value = names.includes(load(name("target"))) ? load(name("target")) : "";
    showTask();
  });
  return box;
}

export function answering(live, sent) {
  const reply = replyBox(live, sent);
  const forAgents = h("input", { type: "checkbox" });
  const note = composer(live, {
    name: "note",
    label: "Note for staff",
    verb: "Add note",
    above: h("label.choice", {}, forAgents, "Send it to the agents too. They may repeat it to the customer."),
    prepare: (text) => text && { action: "notes", body: { text, for_agents: forAgents.checked } },
    sent() {
      forAgents.checked = false;
      sent();
    },
  });
  const why = h("span");
  const offer = h("div.offer", {}, why, button("Take over", () => takeOver(live.id)));
  const tabs = ["Reply", "Note"].map((label) =>
    h("button", { type: "button", onclick: () => choose(label) }, label));
  const element = h("div.answering", { hidden: true }, h("div.tabs", {}, tabs), offer, reply, note);
  let held = false;

  function draw() {
    const mode = load(`mode:${live.id}`, "Reply");
    const focused = element.contains(document.activeElement);
    for (const tab of tabs) tab.ariaPressed = String(tab.textContent === mode);
    [element.hidden, note.hidden] = [!live.thread, mode !== "Note"];
    // A draft stays in sight when a colleague hands the thread on.
    [reply.hidden, offer.hidden] = [mode !== "Reply" || !(held || reply.input.value), mode !== "Reply" || held];
    if (focused && held && !document.activeElement.checkVisibility()) reply.input.focus();
    if (focused) rescueFocus();
  }

  function choose(mode) {
    save(`mode:${live.id}`, mode);
    draw();
    (mode === "Note" ? note : reply).input.focus();
  }

  note.classList.add("private");
  live.listen((event) => {
    if (event.type !== "state") return;
    why.textContent = `${live.thread?.status === "failed" ? "The agents could not answer" : "The agents have this thread"}. To reply, take it over.`;
    held = live.thread?.status === "needs_human" || Boolean(live.thread?.hand_to?.length) || (held && live.running);
    draw();
  });
  return element;
}
