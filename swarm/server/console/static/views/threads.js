// Every thread, with search and filters.

import { insist, session } from "../api.js";
import { button, empty, fill, h, report } from "../dom.js";
import { since, statusBadge, STATUSES, titleOf } from "../format.js";
import { href } from "../routes.js";
import { kept } from "../saved.js";
import { threadPage } from "./thread.js";

const PAGE = 50;
const TYPING_MS = 250;

function row(thread) {
  const link = h("a.title", { href: href("threads", thread.thread_id) }, titleOf(thread));
  return h(
    "tr",
    {},
    h("td", {}, link, h("small.title", {}, thread.match || thread.thread_id)),
    h("td", {}, statusBadge(thread.status)),
    h("td.optional", {}, thread.agent),
    h("td.optional.number", {}, thread.turns),
    h("td.optional.number", {}, since(thread.updated, " ago")),
  );
}

function listPage(signal) {
  const choice = (name, label, all, options) =>
    kept(`filter:${name}`, "select", { "aria-label": label },
      [["", all], ...options].map(([value, text]) => h("option", { value }, text)));
  const filters = {
    q: kept("filter:q", "input", { type: "search", "aria-label": "Search", placeholder: "Search all messages" }),
    status: choice("status", "Status", "Any status", Object.entries(STATUSES).map(([key, [text]]) => [key, text])),
    agent: choice("agent", "Agent", "Any agent", session.team.agents.map(({ name }) => [name, name])),
  };
  const [body, found] = [h("tbody"), h("small", { role: "status" })];
  const nothing = empty("list", "No threads found", "Try other words or filters, or start one in Chat.");
  const more = button("Show more", () => read(body.children.length), "quiet");
  let [timer, reading] = [null, new AbortController()];

  async function read(offset) {
    reading.abort();
    reading = new AbortController();
    const query = { limit: PAGE, offset };
    for (const [name, control] of Object.entries(filters)) query[name] = control.value.trim();
    const page = await insist("threads", { query, staff: true, signal: AbortSignal.any([signal, reading.signal]) });
    if (!offset) fill(body);
    body.append(...page.data.map(row));
    const shown = body.children.length;
    if (offset) body.children[offset]?.querySelector("a").focus();
    [more.hidden, nothing.hidden] = [!page.has_more, shown > 0];
    found.textContent = `${shown}${page.has_more ? "+" : ""} ${shown === 1 ? "thread" : "threads"}`;
  }

  function search(event) {
    if (event.type === "submit") event.preventDefault();
    clearTimeout(timer);
    timer = setTimeout(() => read(0).catch(report), TYPING_MS);
  }

  more.hidden = nothing.hidden = true;
  read(0).catch(report);
  const columns = [["th", "Thread"], ["th", "Status"], ["th.optional", "Held by"], ["th.optional.number", "Turns"],
    ["th.optional.number", "Updated"]];
  const head = h("thead", {}, h("tr", {}, columns.map(([tag, text]) => h(tag, { scope: "col" }, text))));
  return h(
    "div.page",
    {},
    h("header.heading", {}, h("h1", { tabindex: -1 }, "Threads"), found),
    h("form.filters", { role: "search", oninput: search, onsubmit: search }, Object.values(filters)),
    h("div.card", {}, h("table.threads", {}, head, body), nothing),
    more,
  );
}

function create() {
  const element = h("div.view.scrolls");
  return { element, open: (id, signal) => fill(element, id ? threadPage(id, signal) : listPage(signal)).scrollTo(0, 0) };
}

export const threads = { name: "threads", title: "Threads", icon: "list", staff: true, create };
