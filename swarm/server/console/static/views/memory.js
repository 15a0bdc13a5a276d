// What is remembered of a user, and erasing it.

import { api, insist, session } from "../api.js";
import { guardChoices } from "../chat/choices.js";
import { ask, button, empty, fill, h, report, rescueFocus, toast } from "../dom.js";
import { plural, since } from "../format.js";
import { go, href } from "../routes.js";
import { load } from "../saved.js";

function ownerName(owner) {
  if (owner === "none") return "without a token";
  return owner.startsWith("name:") ? `of ${owner.slice(5)}` : `of the token ${owner.slice(0, 8)}`;
}

/** The same id under two tokens is two users, so staff get a section for each. */
function usersNamed(user, signal) {
  const element = h("div");
  const draw = ({ owners }) => fill(element, owners?.length ? owners.map((owner) => factsOf(user, owner, signal)) : h("div.card", {}, unknown));
  const unknown = empty("person", "Nothing is stored of this user");
  if (session.team.operator) insist("memories", { query: { user }, staff: true, signal }).then(draw, report);
  else fill(element, factsOf(user, "", signal));
  return element;
}

function factsOf(user, owner, signal) {
  const title = owner ? `${user}, ${ownerName(owner)}` : user;
  const staff = session.team.operator;
  const [body, found] = [h("tbody"), h("small", { role: "status" })];
  const head = h("thead", {}, h("tr", {}, [["th", "Fact"], ["th.optional", "From"], ["th", "Learnt"], ["th", h("span.unseen", {}, "Forget")]]
    .map(([tag, text]) => h(tag, { scope: "col" }, text))));
  const table = h("table.facts", { hidden: true }, head, body);
  const nothing = Object.assign(empty("person", "Nothing is remembered of this user"), { hidden: true });

  const moved = guardChoices(body);

  function row(fact) {
    const thread = href(staff ? "threads" : "chat", fact.thread_id);
    const drop = button("Forget", () => forget(`/${encodeURIComponent(fact.id)}`), "quiet");
    drop.ariaLabel = `Forget: ${fact.fact}`;
    return h("tr", {}, h("td.verbatim", {}, fact.fact),
      h("td.optional", {}, fact.turn ? h("a", { href: thread }, `Turn ${fact.turn}`) : h("small", {}, "No saved turn")),
      h("td", {}, since(fact.time, " ago")), h("td.number", {}, drop));
  }

  async function read() {
    const { data } = await insist("memories", { query: { user, owner }, staff, signal });
    fill(body, data.map(row));
    table.hidden = all.hidden = !data.length;
    nothing.hidden = data.length > 0;
    found.textContent = plural(data.length, "fact");
    rescueFocus();
  }

  async function forget(which) {
    const { facts } = await api(`memories${which}`, { method: "DELETE", query: { user, owner }, staff });
    toast(`Forgot ${plural(facts, "fact")}.`);
    await read();
    moved();
  }

  async function forgetAll() {
    const warning = h("p", {}, `All that is remembered of “${title}” will be gone for good. Their threads stay.`);
    if (await ask("Forget every fact?", warning, "Forget every fact", "danger")) await forget("");
  }

  async function erase() {
    const warning = h("p", {}, `The threads, attachments and facts of “${title}” will be gone for good.`);
    if (!(await ask("Erase this user?", warning, "Erase for good", "danger"))) return;
    const gone = await api(`users/${encodeURIComponent(user)}`, { method: "DELETE", query: { owner }, staff });
    toast(`Erased ${plural(gone.threads, "thread")} and ${plural(gone.facts, "fact")}.`);
    await read();
  }

  const all = Object.assign(button("Forget all", forgetAll), { hidden: true });
  read().catch(report);
  const actions = h("div.actions", {}, all, button("Erase user", erase, "caution"));
  return h("section.user-facts", { "aria-label": title },
    h("header.heading", {}, h("div.about", {}, h("h2", {}, title), found), actions), h("div.card", {}, table, nothing));
}

function page(user, signal) {
  const input = h("input", { value: user, maxlength: 200, "aria-label": "User id", placeholder: "A user's id" });
  const onsubmit = (event) => {
    event.preventDefault();
    go("memory", input.value.trim());
  };
  return h(
    "div.page",
    {},
    h("header.heading", {}, h("h1", { tabindex: -1 }, "Memory")),
    h("form.filters", { role: "search", onsubmit }, input, h("button.button", {}, "Show")),
    user ? usersNamed(user, signal) : h("div.card", {}, empty("person", "Name a user", "Their facts are listed here.")),
  );
}

function create() {
  const element = h("div.view.scrolls");
  return { element, open: (id, signal) => fill(element, page(id || load("user", ""), signal)) };
}

export const memory = { name: "memory", title: "Memory", icon: "person", when: (team) => team.operator || team.memory, create };
