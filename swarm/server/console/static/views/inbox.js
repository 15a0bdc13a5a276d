// What waits for staff, and the thread that is being dealt with.

import { takeOver } from "../actions.js";
import { button, empty, fill, h, redraw, report, toast } from "../dom.js";
import { LiveThread } from "../live.js";
import { dealWithFeedback } from "../queue/customer.js";
import { desk, keyedButton } from "../queue/desk.js";
import { listenForKeys, showKeys } from "../queue/keys.js";
import { notifyButton } from "../queue/notify.js";
import { filterLinks, filterNamed, rowItem } from "../queue/rows.js";
import { claimNext, move } from "../queue/work.js";
import { currentRoute } from "../routes.js";
import { canShowMore, showMore, showOnly, waiting } from "../waiting.js";

function create(signal) {
  const [list, stage, filters] = [h("ul.rows"), h("div.stage"), h("div.shows", { role: "group", "aria-label": "Show" })];
  const more = button("Show more", showMore, "quiet");
  let current = "";
  let opened = null;

  const press = (name) => () => opened && !opened[name].hidden && opened[name].click();
  const focusOn = (selector, otherwise) => () => {
    const found = [...stage.querySelectorAll(selector)].find((node) => node.checkVisibility());
    return found ? found.focus() : current && toast(otherwise);
  };
  const shortcuts = [
    { key: "n", does: "Claim and open the next thread that needs you", run: () => claimNext(current).catch(report) },
    { key: "j", does: "Open the thread below", run: () => move(current, 1) },
    { key: "k", does: "Open the thread above", run: () => move(current, -1) },
    { key: "c", does: "Claim, release or take the thread", run: press("claim") },
    { key: "r", does: "Write a reply", run: focusOn(".answering textarea", "To reply, take the thread over with t."), atOnce: true },
    { key: "a", does: "Go to the call that waits", run: focusOn(".approval", "No call waits.") },
    { key: "t", does: "Take the thread over from the agents", run: () => current && takeOver(current).catch(report) },
    { key: "x", does: "Close the thread", run: press("close") },
    { key: "d", does: "Mark its bad feedback as dealt with", run: () => current && dealWithFeedback(current).catch(report) },
    { key: "?", does: "Show these keys", run: () => showKeys(shortcuts) },
  ];
  const help = keyedButton("Keys", "?", () => showKeys(shortcuts), "quiet");
  const head = h("div.bar", {}, h("h1", { tabindex: -1 }, "Inbox"), notifyButton(), help);
  const element = h("div.view.inbox", {}, h("nav.side", { "aria-label": "Waiting threads" }, head, filters, list, more), stage);

  function draw() {
    const { rows, show, counts, operator } = waiting;
    more.hidden = !canShowMore();
    const hint = show === "all" ? "Approvals, requests for a person and failures appear here." : "Other threads may wait under All.";
    const clear = () => h("li", {}, empty("check", "Nothing waits", hint));
    redraw(filters, [show, counts, current], () => filterLinks(current));
    redraw(list, [rows, current, show, operator], () => rows && (rows.length ? rows.map((row) => rowItem(row, current)) : clear()));
  }

  function open(id, signal) {
    [current, opened] = [id, null];
    element.dataset.open = id ? "" : "list";
    showOnly(filterNamed(currentRoute().query.show));
    draw();
    if (!id) return fill(stage, empty("inbox", "Choose a thread", "The longest wait is first. Press n to claim it, or ? for all the keys."));
    opened = desk(new LiveThread(id, { staff: true, signal }));
    fill(stage, opened.parts);
    opened.title.focus();
    list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  waiting.addEventListener("change", draw, { signal });
  listenForKeys(shortcuts, () => opened?.title.focus(), signal);
  return { element, open };
}

export const inbox = { name: "inbox", title: "Inbox", icon: "inbox", staff: true, create };
