// An address is #/VIEW or #/VIEW/ID. Nothing after the # reaches the server.

export const href = (view, id) => `#/${view}${id ? `/${encodeURIComponent(id)}` : ""}`;

export function go(view, id) {
  location.hash = href(view, id);
}

export function currentRoute() {
  const [, view = "", ...id] = location.hash.split("/");
  try {
    return { view, id: decodeURIComponent(id.join("/")) };
  } catch {
    return { view, id: "" };
  }
}
