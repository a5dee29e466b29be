// Lets the user point at an element of a framed preview. The app can change all that it reports.
(() => {
  if (parent === window || parent !== top) return;

  const { pages } = PREVIEW;
  let page, outline, current;
  const tell = (message) => parent.postMessage(message, page);
  const squeeze = (text, limit) => (text ?? "").replace(/\s+/g, " ").trim().slice(0, limit);

  function selectorOf(element) {
    const root = element.getRootNode();
    const steps = [];
    for (let at = element; at; at = at.parentElement) {
      const classes = [...at.classList].filter((name) => /^[a-z][\w-]*$/i.test(name)).slice(0, 2);
      let step = at.id ? `#${CSS.escape(at.id)}` : [CSS.escape(at.localName), ...classes].join(".");
      const siblings = [...at.parentNode.children];
      if (siblings.filter((other) => other.matches(step)).length > 1) step += `:nth-child(${siblings.indexOf(at) + 1})`;
      steps.unshift(step);
      if (root.querySelectorAll(steps.join(" > ")).length === 1) break;
    }
    return (root.host ? `${selectorOf(root.host)} ` : "") + steps.join(" > ");
  }

  const ROLES = {
    link: "a[href]",
    button: "button, summary, input[type=button], input[type=submit], input[type=reset]",
    checkbox: "input[type=checkbox]",
    radio: "input[type=radio]",
    slider: "input[type=range]",
    textbox: "input, textarea",
    combobox: "select",
    heading: "h1, h2, h3, h4, h5, h6",
    img: "img, svg",
    list: "ul, ol",
    listitem: "li",
    navigation: "nav",
    paragraph: "p",
  };
  const roleOf = (element) =>
    element.getAttribute("role") ?? Object.keys(ROLES).find((role) => element.matches(ROLES[role])) ?? "";

  // Development builds of these frameworks say where an element was written.
  function sourceOf(element) {
    for (let at = element; at; at = at.parentElement) {
      const fiber = at[Object.keys(at).find((key) => key.startsWith("__reactFiber$"))];
      const svelte = at.__svelte_meta?.loc;
      // React 19 keeps only a stack, and its line numbers are those of the compiled file.
      const compiled = (fiber?._debugStack?.stack ?? "").match(/(?<=\/\/[^/\s]*\/)[^\s?:]+\.[jt]sx?(?=[?:])/g) ?? [];
      const found =
        (fiber?._debugSource && `${fiber._debugSource.fileName}:${fiber._debugSource.lineNumber}`) ||
        compiled.find((path) => !/node_modules|_next\//.test(path)) ||
        svelte?.file ||
        at.__vueParentComponent?.type.__file ||
        at.dataset?.astroSourceFile;
      if (found) return found.replace(/^\/workspace\//, "");
    }
    return "";
  }

  function choose(element) {
    stop();
    const label = element.innerText || element.ariaLabel || element.alt || element.placeholder || element.textContent;
    tell({
      hutch: "picked",
      element: {
        selector: selectorOf(element),
        role: roleOf(element),
        text: squeeze(label, 200),
        html: squeeze(element.outerHTML, 600),
        path: location.pathname + location.search + location.hash,
        source: sourceOf(element),
      },
    });
  }

  function mark(element) {
    current = element;
    if (!element) return;
    const { left, top, width, height } = element.getBoundingClientRect();
    Object.assign(outline.style, { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` });
  }

  // By position, because a disabled control gets no events.
  function elementAt({ clientX, clientY }) {
    let found = document.elementFromPoint(clientX, clientY);
    for (let inner; (inner = found?.shadowRoot?.elementFromPoint(clientX, clientY)) && inner !== found; ) found = inner;
    return found?.closest("svg") ?? found;
  }

  function move(by) {
    const shown = [...document.body.querySelectorAll(":not(svg *)")].filter((each) => each.getClientRects().length);
    const next = shown.at((shown.includes(current) ? shown.indexOf(current) + by : Math.min(by, 0)) % shown.length);
    next?.scrollIntoView({ block: "nearest" });
    mark(next);
  }

  const KEYS = {
    ArrowDown: () => move(1),
    ArrowRight: () => move(1),
    ArrowUp: () => move(-1),
    ArrowLeft: () => move(-1),
    Tab: (event) => move(event.shiftKey ? -1 : 1),
    Enter: () => current && choose(current),
    Escape: () => (stop(), tell({ hutch: "cancelled" })),
  };

  function start() {
    if (outline) return;
    outline = document.createElement("hutch-outline");
    outline.style.cssText = `position: fixed; inset: auto; margin: 0; padding: 0; border: 0; pointer-events: none;
      outline: 2px solid #2563eb; outline-offset: -1px; box-shadow: 0 0 0 3px #fff; background: #2563eb22; width: 0; height: 0`;
    outline.popover = "manual"; // This draws it above the app's open dialogs.
    document.documentElement.append(outline);
    outline.showPopover?.();
  }

  function stop() {
    outline?.remove();
    outline = current = undefined;
  }

  // The app must not act on a press that picks, nor on the release and the click that follow it.
  let pressed = false;
  const HANDLERS = {
    pointermove: (event) => mark(elementAt(event)),
    pointerdown: () => (pressed = true),
    pointerup: (event) => elementAt(event) && choose(elementAt(event)),
    keydown: (event) => KEYS[event.key]?.(event),
  };
  for (const type of [...Object.keys(HANDLERS), "mousedown", "mouseup", "touchend", "click"]) {
    const handle = (event) => {
      if (!outline && (type === "pointerdown" || type === "keydown")) pressed = false;
      if (!outline && !(pressed && ["mouseup", "touchend", "click"].includes(type))) return;
      event.preventDefault();
      event.stopImmediatePropagation();
      if (outline) HANDLERS[type]?.(event);
      if (type === "click") pressed = false;
    };
    addEventListener(type, handle, { capture: true, passive: false });
  }
  addEventListener("scroll", () => outline && mark(current), true);

  addEventListener("message", (event) => {
    if (event.source !== parent || !pages.includes(event.origin) || event.data?.hutch !== "state") return;
    event.stopImmediatePropagation();
    page = event.origin;
    if (event.data.picking) start();
    else stop();
    tell({ hutch: "here" });
  });
})();
