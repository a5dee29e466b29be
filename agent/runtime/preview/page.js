// Runs in each page of a preview, before the app's own scripts. It does for them what site.py does for headers.
/* global PREVIEW */
(() => {
  /** @type {{cookieSuffix: string, ports: {number: number, own: number, has_number: boolean, scheme: string}[]}} */
  // @ts-expect-error inject.py declares it.
  const { cookieSuffix, ports } = PREVIEW;

  // A framework that takes over the server's HTML must find it as it was sent.
  document.currentScript?.remove();

  const cookie = Object.getOwnPropertyDescriptor(Document.prototype, "cookie");
  Object.defineProperty(Document.prototype, "cookie", {
    ...cookie,
    get() {
      const mark = `${cookieSuffix}=`;
      const own = String(cookie?.get?.call(this)).split("; ").filter((pair) => pair.split("=")[0].endsWith(cookieSuffix));
      return own.map((pair) => pair.replace(mark, pair.startsWith(mark) ? "" : "=")).join("; ");
    },
    set(text) {
      cookie?.set?.call(this, String(text).replace(/^(?:([^=;]*?)\s*=)?/, `$1${cookieSuffix}=`));
    },
  });

  /**
   * Passes one argument of a method or a constructor through `change`.
   * @param {any} owner
   * @param {string} name
   * @param {(argument: any) => unknown} change
   * @param {number} at
   */
  function adapt(owner, name, change, at = 0) {
    if (!owner?.[name]) return;
    const changed = (/** @type {unknown[]} */ values) => values.map((value, index) => (index === at ? change(value) : value));
    owner[name] = new Proxy(owner[name], {
      apply: (target, self, values) => Reflect.apply(target, self, changed(values)),
      construct: (target, values, kind) => Reflect.construct(target, changed(values), kind),
    });
  }

  /** @type {any} */
  const store = Reflect.get(window, "CookieStore")?.prototype;
  if (store) {
    const marked = (/** @type {any} */ it) =>
      typeof it === "string" ? it + cookieSuffix : it?.name === undefined ? it : { ...it, name: it.name + cookieSuffix };
    for (const name of ["getAll", "set", "delete"]) adapt(store, name, marked);
    const { getAll } = store;
    store.getAll = async function (/** @type {unknown[]} */ ...values) {
      /** @type {{name: string}[]} */
      const all = await getAll.apply(this, values);
      return all.filter(({ name }) => name.endsWith(cookieSuffix)).map((it) => ({ ...it, name: it.name.slice(0, -cookieSuffix.length) }));
    };
    store.get = async function (/** @type {unknown} */ which) {
      return (await this.getAll(which))[0] ?? null;
    };
  }

  /**
   * Where a call to one of the app's ports must go. It is left alone if it arrives as it is, since the app's
   * Content-Security-Policy may name it.
   * @param {unknown} address
   * @returns {unknown}
   */
  function reachable(address) {
    if (address instanceof Request || !URL.canParse(String(address), document.baseURI)) return address;
    const url = new URL(String(address), document.baseURI);
    const port = ports.find(({ number, own }) => [number, own].includes(Number(url.port)));
    if (!port || !["localhost", "127.0.0.1", "[::1]"].includes(url.hostname)) return address;
    const isThisPage = String(port.own) === location.port;
    const arrives = Number(url.port) === port.own || (port.has_number && !isThisPage);
    if (arrives && ["http:", "ws:"].includes(url.protocol)) return address;
    return `${url.protocol.startsWith("ws") ? "ws" : "http"}://localhost:${port.own}${url.pathname}${url.search}`;
  }

  for (const name of ["fetch", "Request", "WebSocket", "EventSource"]) adapt(window, name, reachable);
  adapt(XMLHttpRequest.prototype, "open", reachable, 1);
  adapt(Navigator.prototype, "sendBeacon", reachable);
})();
