// One thread: its totals, its trace and its values.

import { THREAD_ACTIONS } from "../actions.js";
import { insist, threadPath } from "../api.js";
import { empty, fill, h, icon, redraw, report } from "../dom.js";
import { count, duration, money, pairs, statusBadge, titleOf } from "../format.js";
import { LiveThread } from "../live.js";
import { listAddress } from "../review/place.js";
import { origin } from "../review/standing.js";
import { ringPanel } from "../ring.js";
import { href } from "../routes.js";
import { actionButtons, turnCard } from "../trace.js";

const SETTLE_MS = 300;

function totals(traces) {
  // A total is unknown if any turn that called a model has no figure.
  const sum = (key) =>
    traces.some((turn) => turn[key] == null && turn.model_calls) ? null : traces.reduce((all, turn) => all + turn[key], 0);
  const waited = sum("waiting_seconds");
  const figures = {
    Turns: count(traces.length),
    "Working time": [duration(sum("working_seconds")), waited > 0 && h("small", {}, `${duration(waited)} waiting`)],
    "Model calls": count(sum("model_calls")),
    "Tokens in": count(sum("input_tokens")),
    "Tokens out": count(sum("output_tokens")),
    Cost: money(sum("cost")),
  };
  return Object.entries(figures).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
}

export function threadPage(id, signal) {
  const live = new LiveThread(id, { staff: true, signal });
  const [title, about, actions] = [h("h1", { tabindex: -1 }, id), h("p.about"), h("div.actions")];
  const [figures, turns, values] = [h("dl.card.totals"), h("div.turns"), h("div")];
  const side = [h("section.card.values", {}, h("h2", {}, "Values"), values), h("div.card", {}, ringPanel(live))];
  const content = h("div", { hidden: true }, figures, h("div.split", {}, turns, h("div.turns", {}, side)));
  const missing = Object.assign(empty("list", "There is no such thread"), { hidden: true });
  let timer;

  async function readTrace() {
    const { data } = await insist(threadPath(id, "/trace"), { query: { markdown: "true" }, staff: true, signal });
    fill(figures, totals(data));
    while (turns.children.length > data.length) turns.lastChild.remove();
    data.forEach((trace, index) =>
      redraw(turns.children[index] ?? turns.appendChild(h("div")), trace, () => turnCard(trace, live, readTrace)));
    content.hidden = false;
  }

  function draw({ thread }) {
    missing.hidden = Boolean(thread);
    if (!thread) return;
    title.textContent = titleOf(thread);
    const started = h("span", {}, `Started ${new Date(thread.created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`);
    const user = thread.user && h("a", { href: href("memory", thread.user) }, `User ${thread.user}`);
    fill(about, statusBadge(thread.status), h("code", {}, id), user, started, origin(thread));
    redraw(actions, [thread.status, thread.title], () => actionButtons(THREAD_ACTIONS, thread));
    fill(values, Object.keys(thread.values).length ? pairs(thread.values) : h("small", {}, "None are set."));
  }

  live.listen((event, fresh) => {
    if (event.type === "state") draw(live);
    if (!live.thread || !fresh || !(event.seq || event.type === "state")) return;
    clearTimeout(timer);
    timer = setTimeout(() => readTrace().catch(report), content.hidden ? 0 : SETTLE_MS);
  });
  const back = h("a.back", { href: listAddress() }, icon("back"), "All threads");
  return h("div.page", {}, back, h("header.heading", {}, h("div", {}, title, about), actions), missing, content);
}
