// The frame that shows the app. The app is hostile code: all that it sends is checked, and stays text.

// The app keeps its own origin, so its storage and cookies work. It can't navigate this page, nor can a popup of its.
const SANDBOX = "allow-scripts allow-same-origin allow-forms allow-downloads allow-popups allow-pointer-lock";
const LIMITS = { selector: 300, role: 40, text: 200, html: 600, path: 300, source: 200 };
const SILENT_AT = "hutch-frame-silent-at";
const PING_MS = 1000;
const TYPING_MS = 2000;
const RECENT_MS = 10000;
const MOST_THEFTS = 5;

/** The address to frame, or null unless it is another port of this machine. */
export function frameAddress(address) {
  const url = URL.canParse(address) && new URL(address);
  if (!url || !/^https?:$/.test(url.protocol) || url.hostname !== "localhost" || url.port === location.port) return null;
  url.protocol = "http:"; // A frame can't ask about a certificate, so the service speaks HTTPS to the app for it.
  return url;
}

/** Only the known fields, each as one short line with no hidden characters. Null if it is no element. */
function checkElement(sent) {
  const element = {};
  for (const [name, limit] of Object.entries(LIMITS)) {
    const value = typeof sent?.[name] === "string" ? sent[name] : "";
    element[name] = value.slice(0, limit).replace(/[\p{C}\s]+/gu, " ").trim();
  }
  return element.selector ? element : null;
}

/** What the model is told. The values are quoted, so that the app's words don't read as the user's. */
export function describeElement(element) {
  const known = Object.entries(element).filter(([, value]) => value);
  return `The element that I pointed at, as the app describes it: ${JSON.stringify(Object.fromEntries(known))}`;
}

/**
 * Puts a frame for the app into `container`.
 *
 * onPick(element): the user chose {selector, role, text, html, path, source}. Show it as text, and send nothing yet.
 * onChange({picking, canPick, blocked}): `blocked` is "dialogs" (they are off), "focus" (the app was closed because
 * it kept taking the keyboard) or null. reload() lifts both.
 */
export function createFrame(container, { title = "Preview", onPick = () => {}, onChange = () => {} } = {}) {
  const state = { picking: false, canPick: false, blocked: null };
  const listening = new AbortController();
  const listen = (type, handle) => addEventListener(type, handle, { capture: true, signal: listening.signal });
  let iframe, url, unanswered, returnTo, typedIn;
  let typedAt = -Infinity;
  let thefts = [];

  function change(changes) {
    if (Object.entries(changes).every(([name, value]) => state[name] === value)) return;
    Object.assign(state, changes);
    onChange({ ...state });
  }

  const sendState = () => iframe?.contentWindow?.postMessage({ hutch: "state", picking: state.picking }, "*");

  // Always a new element: a new address in the old one would add to the tab's history.
  function load(blocked) {
    iframe?.remove();
    iframe = undefined;
    unanswered = 0;
    thefts = [];
    change({ picking: false, canPick: false, blocked });
    if (!url || blocked === "focus") return;
    iframe = Object.assign(document.createElement("iframe"), { title, referrerPolicy: "no-referrer", src: url });
    iframe.sandbox = blocked === "dialogs" ? SANDBOX : `${SANDBOX} allow-modals`;
    iframe.allow = "clipboard-write";
    iframe.addEventListener("load", sendState);
    container.append(iframe);
  }

  function pick(on) {
    if (state.picking === on || (on && !state.canPick)) return;
    if (on) returnTo = document.activeElement;
    change({ picking: on });
    sendState();
    (on ? iframe : returnTo)?.focus();
  }

  listen("message", ({ source, origin, data }) => {
    if (!iframe || source !== iframe.contentWindow || origin !== url.origin) return;
    if (data?.hutch === "here") {
      unanswered = 0;
      change({ canPick: true });
    } else if (state.picking && (data?.hutch === "picked" || data?.hutch === "cancelled")) {
      const element = data.hutch === "picked" && checkElement(data.element);
      pick(false);
      if (element) onPick(element);
    }
  });

  // An open dialog covers the whole tab, and the app can't answer meanwhile. If the user then reloads the tab to get
  // out, the app comes back without dialogs.
  let escaped = Date.now() - Number(sessionStorage.getItem(SILENT_AT)) < RECENT_MS;
  const timer = setInterval(() => {
    if (!iframe) return;
    if (unanswered++) sessionStorage.setItem(SILENT_AT, Date.now());
    if (unanswered > 3 && !state.picking) change({ canPick: false });
    sendState();
  }, PING_MS);

  // Focus that leaves while the user types, with no Tab key and no move of the pointer, was taken by the app.
  function noteTyping(event) {
    if (event.key === "Escape") pick(false);
    typedAt = event.key === "Tab" ? -Infinity : performance.now();
    typedIn = event.target;
  }
  listen("keydown", noteTyping);
  listen("input", noteTyping);
  for (const type of ["pointermove", "pointerover"]) {
    listen(type, (event) => event.target === iframe && (typedAt = -Infinity));
  }
  listen("blur", (event) => {
    if (event.target !== window) return;
    setTimeout(() => {
      const now = performance.now();
      if (document.activeElement !== iframe || state.picking || now - typedAt > TYPING_MS) return;
      thefts = [...thefts.filter((at) => now - at < RECENT_MS), now];
      if (thefts.length >= MOST_THEFTS) load("focus");
      typedIn.focus();
    });
  });

  return {
    /** Shows the app at this address, or nothing for null. The same address again changes nothing. */
    show(address) {
      const next = address ? frameAddress(address) : null;
      if (next?.href === url?.href) return;
      url = next;
      load(url && escaped ? "dialogs" : null);
    },
    reload() {
      escaped = false;
      sessionStorage.removeItem(SILENT_AT);
      load(null);
    },
    pick,
    destroy() {
      clearInterval(timer);
      listening.abort();
      iframe?.remove();
    },
  };
}
