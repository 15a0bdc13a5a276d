// @ts-check
// Keeps a click or a key press that was meant for something else from deciding a call.

/** Nobody reads a request and answers it in less time than this. */
export const READING_MS = 600;

/**
 * Call the result whenever the cards in `list` have moved. Their buttons then rest for a moment.
 * @param {HTMLElement} list
 */
export function guardChoices(list) {
  let timer = 0;
  /** @param {string | null} state */
  const disable = (state) => list.querySelectorAll("button").forEach((button) => (button.ariaDisabled = state));
  list.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
  list.addEventListener("keydown", (event) => {
    if (event.repeat && event.target instanceof HTMLButtonElement && event.key !== "Tab") event.preventDefault();
  });
  return () => {
    disable("true");
    clearTimeout(timer);
    timer = setTimeout(() => disable(null), READING_MS);
  };
}
