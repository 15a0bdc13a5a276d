// Nodes are only ever made here, and a string is always text.

/** Where the nodes are: the document, or the widget's shadow root. */
export const page = { root: /** @type {Document | ShadowRoot} */ (document) };

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

/** Replaces a node's children. Lists are flattened, and false, null and "" are left out. */
export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

/** h("a.button.primary", {href}, "Text") */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = build(document.createElement(tag), attributes, children);
  node.classList.add(...classes);
  return node;
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const ICONS = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  inbox: "M4 13l2-8h12l2 8v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  list: "M4 6h16M4 12h16M4 18h10",
  plus: "M12 5v14M5 12h14",
  back: "M14 6l-6 6 6 6",
  arrow: "M5 12h14M13 6l6 6-6 6",
  tool: "M9 7l-5 5 5 5M15 7l5 5-5 5",
  person: "M12 4a4 4 0 1 0 .01 0M5 20c1-6.5 13-6.5 14 0",
  clock: "M12 4a8 8 0 1 0 .01 0M12 8v4l3 2",
  check: "M5 13l4 4L19 7",
  chart: "M6 19v-7M12 19V5M18 19V9",
  clip: "M19 11l-7 7a4.5 4.5 0 0 1-6.5-6.5l7-7a3 3 0 0 1 4.3 4.3l-7 7a1.5 1.5 0 0 1-2.2-2.2L14 7.2",
  cross: "M7 7l10 10M17 7L7 17",
  thumb: "M4 11h4v9H4zM8 11l4-7c2 0 2.5 1.5 2 3.5L13.5 10H20l-2 10H8",
  leave: "M10 5H5v14h5M10 12h10M16 8l4 4-4 4",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

export const empty = (symbol, title, text) =>
  h("div.empty", {}, icon(symbol), h("h2", {}, title), text && h("p", {}, text));

export function announce(text) {
  const line = h("p", {}, text);
  page.root.getElementById("announcer").append(line);
  setTimeout(() => line.remove(), 10_000);
}

export function toast(text, kind = "info") {
  const note = h(`div.toast.${kind}`, {}, text);
  fill(page.root.getElementById("toasts"), note);
  setTimeout(() => note.remove(), kind === "error" ? 10_000 : 4000);
}

export function report(error) {
  if (error.name !== "AbortError") toast(error.message, "error");
}

/** A button that ignores clicks while its action runs. It is not disabled meanwhile, which would drop the focus. */
export function button(label, action, kind = "plain") {
  const node = h(`button.button.${kind}`, { type: "button" }, label);
  node.addEventListener("click", async () => {
    if (node.ariaDisabled) return;
    node.ariaDisabled = "true";
    try {
      await action();
    } catch (error) {
      report(error);
    } finally {
      node.ariaDisabled = null;
    }
  });
  return node;
}

/** A modal question. Resolves to whether it was confirmed. */
export function ask(title, body, verb, kind = "primary") {
  const dialog = h("dialog", { "aria-label": title });
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  const choices = [button("Cancel", () => dialog.close()), h(`button.button.${kind}`, {}, verb)];
  dialog.append(h("form", { onsubmit }, h("h2", {}, title), body, h("div.actions", {}, choices)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

const drawn = new WeakMap();

/** Draws a node again if its data has changed, and keeps the focus on the same link or `data-key`. */
export function redraw(node, data, draw) {
  const signature = JSON.stringify(data);
  if (drawn.get(node) === signature) return;
  drawn.set(node, signature);
  const keyOf = (element) => element.dataset.key ?? element.getAttribute("href");
  const focused = node.contains(document.activeElement) && keyOf(document.activeElement);
  fill(node, draw());
  if (focused) [...node.querySelectorAll("a, [data-key]")].find((element) => keyOf(element) === focused)?.focus();
}

/** Gives the focus to a heading when the control that had it has gone. */
export function rescueFocus() {
  if (document.activeElement !== document.body && document.activeElement.checkVisibility()) return;
  [...page.root.querySelectorAll("main [tabindex='-1']")].findLast((node) => node.checkVisibility())?.focus();
}
