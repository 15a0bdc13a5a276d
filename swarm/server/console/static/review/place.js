// @ts-check
// The place in the list of threads. The address holds it: the filters, the page's `cursor`, and the thread `at`.

import { amend, currentRoute, href } from "../routes.js";
import { load, save } from "../saved.js";

/** The list as it was left, for the way back from a thread. */
export const listAddress = () => load("threads:address") ?? href("threads");

/** @param {Record<string, string>} changes */
export function keepPlace(changes) {
  amend(changes);
  save("threads:address", /** @type {any} */ (location.hash));
}

/**
 * Goes to the row that the address names, and from then on keeps the row that is opened or scrolled to.
 * @param {HTMLElement} body The table's, whose links have their thread as `data-key`.
 * @param {AbortSignal} signal
 */
export function followPlace(body, signal) {
  const links = [...body.querySelectorAll("a")];
  const left = links.find((link) => link.dataset.key === currentRoute().query.at);
  left?.focus({ preventScroll: true });
  left?.scrollIntoView({ block: "center" });
  for (const link of links) link.addEventListener("click", () => keepPlace({ at: link.dataset.key ?? "" }));
  const view = /** @type {HTMLElement} */ (body.closest(".view"));
  view.addEventListener("scrollend", () => {
    const { top, bottom } = view.getBoundingClientRect();
    const shown = links.filter((link) => link.getBoundingClientRect().y > top && link.getBoundingClientRect().y < bottom);
    const here = shown.find((link) => link === document.activeElement) ?? (view.scrollTop ? shown[shown.length >> 1] : null);
    // The address changes a moment before the signal says so.
    if (currentRoute().view === "threads" && !currentRoute().id) keepPlace({ at: here?.dataset.key ?? "" });
  }, { signal });
}
