// An address is #/VIEW or #/VIEW/ID, and then any ?QUERY. Nothing after the # reaches the server.

export function href(view, id, query = {}) {
  const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#/${view}${id ? `/${encodeURIComponent(id)}` : ""}${given && `?${given}`}`;
}

export function go(view, id, query) {
  location.hash = href(view, id, query);
}

export function currentRoute() {
  const [path, ...search] = location.hash.split("?");
  const [, view = "", ...id] = path.split("/");
  const query = Object.fromEntries(new URLSearchParams(search.join("?")));
  try {
    return { view, id: decodeURIComponent(id.join("/")), query };
  } catch {
    return { view, id: "", query };
  }
}

/** Changes keys of the address's query, without opening the view again or adding a step for Back. */
export function amend(changes) {
  const { view, id, query } = currentRoute();
  history.replaceState(null, "", href(view, id, { ...query, ...changes }));
}
