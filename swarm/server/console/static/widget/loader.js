// @ts-check
// Served as /widget.js. It is a classic script, so that one plain tag is enough, and it imports the rest.

(() => {
  const script = document.currentScript;
  /** @type {Window & {ringswarm?: object, ringswarmOptions?: object}} */
  const page = window;
  if (!(script instanceof HTMLScriptElement) || page.ringswarm) return;
  const base = new URL(".", script.src).href;
  /** @type {import("./main.js").Options} */
  const options = { ...script.dataset, ...page.ringswarmOptions };
  /** @type {Promise<import("./main.js").Controls>} */
  const started = import(`${base}console/widget/main.js`).then(
    (main) => main.start(base, options),
    (cause) => {
      throw new Error(`The chat cannot be loaded. Does ${base} run with --allow-origin ${location.origin}?`, { cause });
    },
  );

  /** @param {import("./identity.js").TokenSource} token */
  function signIn(token) {
    // If the widget has yet to start, it must not take the page for one that nobody is signed in to.
    Object.assign(options, { token, tokenUrl: undefined });
    return started.then((widget) => widget.signIn(token));
  }

  page.ringswarm = {
    open: () => started.then((widget) => widget.open()),
    close: () => started.then((widget) => widget.close()),
    signIn,
    signOut: () => started.then((widget) => widget.signOut()),
  };
})();
