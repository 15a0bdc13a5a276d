// The totals of a period.

import { insist } from "../api.js";
import { empty, fill, h, report } from "../dom.js";
import { count, duration, money, plural, statusBadge } from "../format.js";
import { amend, currentRoute } from "../routes.js";

const PERIODS = { "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", "90d": "Last 90 days" };
const percent = (share) => `${(share * 100).toFixed(1)}%`;

function tokens(stats, kind) {
  const [total, known] = [stats[`${kind}_tokens`], stats.known_tokens[kind]];
  return total == null && known ? `≥ ${count(known)}` : count(total);
}

function cost(stats) {
  if (stats.cost != null) return [money(stats.cost), `${money(stats.cost / stats.turns)} a turn`];
  return [stats.known_cost ? `≥ ${money(stats.known_cost)}` : "Unknown", `no price for ${plural(stats.unpriced_turns, "turn")}`];
}

function totals(stats) {
  const figures = {
    Turns: [count(stats.turns), `in ${plural(stats.threads, "thread")}`],
    Failures: [percent(stats.failures / stats.turns), plural(stats.failures, "turn")],
    "To people": [percent(stats.share_to_people), plural(stats.to_people, "turn")],
    "Median time": [duration(stats.seconds.median) || "–", `p95 ${duration(stats.seconds.p95) || "–"}`],
    "Model calls": [count(stats.model_calls), `${tokens(stats, "input")} in · ${tokens(stats, "output")} out`],
    Cost: cost(stats),
  };
  return h("dl.card.totals", {}, Object.entries(figures).map(([name, [value, detail]]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, value, h("small", {}, detail)))));
}

/** `rows` are [label, number], the largest first. */
function bars(title, rows) {
  const bar = ([label, value]) =>
    h("tr", {}, h("th", { scope: "row" }, label), h("td", {}, h("progress", { value, max: rows[0][1], "aria-hidden": "true" })),
      h("td.number", {}, count(value)));
  return h("section.card.values", {}, h("h2", {}, title),
    rows.length ? h("table.bars", {}, h("tbody", {}, rows.map(bar))) : h("small", {}, "There were none."));
}

function versions(stats) {
  const columns = { turns: "Turns", failures: "Failures", good: "Good", bad: "Bad" };
  const row = (one) =>
    h("tr", {}, h("th", { scope: "row" }, one.version), Object.keys(columns).map((key) => h("td.number", {}, count(one[key]))));
  const head = h("tr", {}, h("th", { scope: "col" }, "Version"), Object.values(columns).map((text) => h("th.number", { scope: "col" }, text)));
  return h("section.card.values.versions", {}, h("h2", {}, "Feedback and versions"),
    h("p", {}, `Customers rated ${plural(stats.feedback.good, "turn")} good and ${count(stats.feedback.bad)} bad.`),
    stats.versions.length > 0 && h("table", {}, h("thead", {}, head), h("tbody", {}, stats.versions.map(row))));
}

function figures(stats) {
  if (!stats.turns) return h("div.card", {}, empty("chart", "No turn ran in this period"));
  const edges = stats.handoffs.map((edge) => [`${edge.source} → ${edge.target}`, edge.count]);
  const ends = Object.entries(stats.statuses).map(([status, turns]) => [statusBadge(status), turns]);
  return [totals(stats), h("div.split", {}, bars("Handoffs", edges), bars("Turns by status", ends)), versions(stats)];
}

function page(signal) {
  const { since: asked } = currentRoute().query;
  const first = Object.hasOwn(PERIODS, asked) ? asked : "7d";
  const options = Object.entries(PERIODS).map(([value, text]) => h("option", { value, selected: value === first }, text));
  const period = h("select", { "aria-label": "Period", onchange: () => read().catch(report) }, options);
  const content = h("div");

  async function read() {
    const since = period.value;
    amend({ since });
    const stats = await insist("stats", { query: { since }, staff: true, signal });
    if (since === period.value) fill(content, figures(stats));
  }

  read().catch(report);
  return h("div.page", {}, h("header.heading", {}, h("h1", { tabindex: -1 }, "Stats"), period), content);
}

function create() {
  const element = h("div.view.scrolls");
  return { element, open: (id, signal) => fill(element, page(signal)) };
}

export const stats = { name: "stats", title: "Stats", icon: "chart", staff: true, create };
