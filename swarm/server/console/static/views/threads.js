// Every thread, with search and filters.

import { insist, session } from "../api.js";
import { empty, fill, h, report } from "../dom.js";
import { since, statusBadge, STATUSES, titleOf } from "../format.js";
import { matchOf } from "../review/match.js";
import { followPlace, keepPlace } from "../review/place.js";
import { currentRoute, href } from "../routes.js";
import { threadPage } from "./thread.js";

const PAGE = 50;
const TYPING_MS = 250;

function row(thread) {
  const link = h("a.title", { href: href("threads", thread.thread_id), "data-key": thread.thread_id }, titleOf(thread));
  const fork = thread.forked_from && ` · forked from ${thread.forked_from}`;
  return h(
    "tr",
    {},
    h("td", {}, link, thread.match ? matchOf(thread) : h("small.title", {}, thread.thread_id, fork)),
    h("td", {}, statusBadge(thread.status)),
    h("td.optional", {}, thread.agent),
    h("td.optional.number", {}, thread.turns),
    h("td.optional.number", {}, since(thread.updated, " ago")),
  );
}

function listPage(signal) {
  const choice = (label, all, options) =>
    h("select", { "aria-label": label }, [["", all], ...options].map(([value, text]) => h("option", { value }, text)));
  const filters = {
    q: h("input", { type: "search", "aria-label": "Search", placeholder: "Search messages, or a thread's or user's id" }),
    status: choice("Status", "Any status", Object.entries(STATUSES).map(([key, [text]]) => [key, text])),
    agent: choice("Agent", "Any agent", session.team.agents.map(({ name }) => [name, name])),
    feedback: choice("Feedback", "Any feedback", [["good", "Good feedback"], ["bad", "Bad feedback"]]),
  };
  for (const [name, control] of Object.entries(filters)) control.value = currentRoute().query[name] ?? "";
  const chosen = () => Object.fromEntries(Object.entries(filters).map(([name, control]) => [name, control.value.trim()]));
  const [body, found] = [h("tbody"), h("small", { role: "status" })];
  const nothing = empty("list", "No threads found", "Try other words or filters, or start one in Chat.");
  const pages = h("div.pages");
  let [timer, reading] = [null, new AbortController()];

  async function read() {
    reading = new AbortController();
    const [query, { cursor = "" }] = [chosen(), currentRoute().query];
    const wanted = AbortSignal.any([signal, reading.signal]);
    const link = (text, to) => h("a.button.plain", { href: href("threads", "", { ...query, cursor: to }) }, text);
    fill(pages, cursor && link("Newest"));
    const page = await insist("threads", { query: { ...query, cursor, limit: PAGE }, staff: true, signal: wanted });
    if (wanted.aborted) return;
    fill(body, page.data.map(row));
    if (page.next_cursor) pages.append(link("Older", page.next_cursor));
    const shown = page.data.length;
    nothing.hidden = shown > 0;
    found.textContent = `${shown}${page.has_more ? "+" : ""} ${cursor && "older "}${shown === 1 ? "thread" : "threads"}`;
    followPlace(body, wanted);
  }

  function search(event) {
    if (event.type === "submit") event.preventDefault();
    reading.abort();
    keepPlace({ ...chosen(), cursor: "", at: "" });
    clearTimeout(timer);
    timer = setTimeout(() => read().catch(report), TYPING_MS);
  }

  nothing.hidden = true;
  keepPlace(chosen());
  read().catch(report);
  const columns = [["th", "Thread"], ["th", "Status"], ["th.optional", "Held by"], ["th.optional.number", "Turns"],
    ["th.optional.number", "Updated"]];
  const head = h("thead", {}, h("tr", {}, columns.map(([tag, text]) => h(tag, { scope: "col" }, text))));
  return h(
    "div.page",
    {},
    h("header.heading", {}, h("h1", { tabindex: -1 }, "Threads"), found),
    h("form.filters", { role: "search", oninput: search, onsubmit: search }, Object.values(filters)),
    h("div.card", {}, h("table.threads", {}, head, body), nothing),
    pages,
  );
}

function create() {
  const element = h("div.view.scrolls");
  return { element, open: (id, signal) => fill(element, id ? threadPage(id, signal) : listPage(signal)).scrollTo(0, 0) };
}

export const threads = { name: "threads", title: "Threads", icon: "list", staff: true, create };
