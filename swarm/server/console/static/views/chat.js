// The conversation as its end user sees it.

import { insist, newId, session, threadPath } from "../api.js";
import { conversationParts } from "../chat/conversation.js";
import { ask, button, empty, field, fill, h, icon, redraw, report, toast } from "../dom.js";
import { since, titleOf } from "../format.js";
import { LiveThread } from "../live.js";
import { ringPanel } from "../ring.js";
import { go, href } from "../routes.js";
import { load, save } from "../saved.js";

const PAGE = 50;

const currentUser = () => session.team.user ?? load("user", "");

function newConversation() {
  const id = newId();
  save(`user:${id}`, currentUser());
  return id;
}

/** A token can read the threads of all its users, so the page must keep them apart. */
async function userOf(id, signal) {
  try {
    return (await insist(threadPath(id), { signal })).user ?? "";
  } catch (error) {
    if (error.status !== 404) throw error;
    return currentUser();
  }
}

async function chooseUser() {
  const input = h("input", { value: load("user", ""), maxlength: 200 });
  const hint = h("p", {}, "New conversations belong to this user, and agents with memory keep facts about them.");
  if (!(await ask("Chat as a user", [hint, field("User id", input)], "Save"))) return;
  if (input.value.trim() === load("user", "")) return;
  const [nameless, left] = [!load("user"), load("chat")];
  save("user", input.value.trim() || null);
  const id = newConversation();
  // Someone who has only now said who they are keeps what they were writing.
  for (const part of nameless ? ["draft:chat", "files"] : []) {
    save(`${part}:${id}`, load(`${part}:${left}`));
    save(`${part}:${left}`, null);
  }
  go("chat", id);
}

function conversation(live, toggles) {
  const title = h("h1", { tabindex: -1 });
  const welcome = empty("chat", "How can we help?", `Write to ${session.team.name}. The right agent will answer.`);
  if (session.team.memory && !currentUser()) {
    welcome.append(h("p", {}, "Nothing is remembered between conversations until you say who you are."),
      button("Say who you are", chooseUser));
  }
  const { log, box, accept } = conversationParts(live, { before: welcome, fields: () => ({ user: load("user") }) });
  welcome.hidden = true;
  live.listen((event) => {
    if (event.type === "state") title.textContent = live.thread ? titleOf(live.thread) : "New conversation";
    welcome.hidden = !live.loaded || live.seq > 0;
  });
  return accept(h("section.pane", {}, h("header.bar", {}, toggles[0], title, toggles[1]), log, box));
}

function create(signal) {
  const [list, stage] = [h("ul.rows"), h("div.stage")];
  const [element, who] = [h("div.view.chat"), h("span.title")];
  let [rows, limit, current, listed] = [[], PAGE, null, currentUser()];

  const more = button("Show more", () => read((limit = Math.min(limit + PAGE, 1000))), "quiet");
  const row = (thread) =>
    h("li", {}, h("a", { href: href("chat", thread.thread_id), "aria-current": thread.thread_id === current && "true" },
      h("span.title", {}, titleOf(thread)), h("small", {}, since(thread.updated, " ago"))));
  const draw = () => redraw(list, [rows, current], () => rows.map(row));

  async function read() {
    const user = currentUser();
    const page = await insist("threads", { query: { limit, user, anonymous: !user }, signal });
    if (user !== currentUser()) return;
    [rows, more.hidden] = [page.data, !page.has_more];
    draw();
  }

  // Where the screen has no room for them, the list and the ring are opened by a button.
  function reveal(part) {
    element.dataset.open = part;
    for (const toggle of toggles) toggle.ariaExpanded = String(toggle.dataset.part === part);
  }
  const toggles = [["list", "Conversations"], ["ring", "Team"]].map(([part, label]) =>
    h("button.button.quiet.toggle", { type: "button", "aria-label": label, "data-part": part,
      onclick: () => reveal(element.dataset.open === part ? "" : part) }, part === "list" ? icon(part) : label));

  async function open(id, signal) {
    id ||= load("chat") || newConversation();
    if (load(`user:${id}`) === null) {
      fill(stage);
      save(`user:${id}`, await userOf(id, signal));
    }
    if (signal.aborted) return;
    if (listed !== currentUser()) [rows, listed] = [[], currentUser()];
    current = load(`user:${id}`) === currentUser() ? id : newConversation();
    if (current !== id) toast("That conversation is another user's, so here is a new one.");
    save("chat", current);
    history.replaceState(null, "", href("chat", current));
    const live = new LiveThread(current, { staff: false, signal });
    live.listen((event) => event.type === "state" && read().catch(report));
    fill(stage, conversation(live, toggles), ringPanel(live));
    who.textContent = load("user") ? `Chatting as ${load("user")}` : "Chat as a user";
    reveal("");
    draw();
    if (matchMedia("(hover: hover)").matches) stage.querySelector(".composer textarea").focus();
  }

  more.hidden = true;
  const start = button([icon("plus"), "New conversation"], () => go("chat", newConversation()));
  const user = h("div.bar.user", {}, button([icon("person"), who], chooseUser, "quiet"));
  fill(element, h("nav.side", { "aria-label": "Conversations" }, h("div.bar", {}, start), list, more, user), stage);
  return { element, open: (id, signal) => open(id, signal).catch(report) };
}

export const chat = { name: "chat", title: "Chat", icon: "chat", staff: false, create };
