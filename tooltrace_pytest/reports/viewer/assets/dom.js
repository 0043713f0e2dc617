// Building elements and wording figures. A string only ever becomes a text node or an attribute's value.

const NOT_MEASURED = "not measured";
const HIDDEN = /[[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\ufff9-\ufffb]--[\n\t]]/v;
// Joiners and variation selectors are part of emoji, and of words in Arabic and Indic scripts.
const JOINED = String.raw`\p{RGI_Emoji}|[\p{sc=Arab}\p{sc=Deva}\p{sc=Beng}\p{sc=Mlym}\p{sc=Sinh}][\u200c\u200d](?=\p{L})`;
let hiddenOrJoined = null; // Slow to compile, and seldom needed.

function spelt(letter) {
  const code = letter.codePointAt(0);
  const [start, digits] = code < 0x100 ? ["\\x", 2] : code < 0x10000 ? ["\\u", 4] : ["\\U", 8];
  return start + code.toString(16).padStart(digits, "0");
}

// Control characters and those of no width are spelt out, so that none is invisible or reorders the text around it.
function printable(text) {
  if (!HIDDEN.test(text)) return text;
  hiddenOrJoined ??= new RegExp(`(${JOINED})|${HIDDEN.source}`, "gv");
  return text.replaceAll("\r\n", "\n").replace(hiddenOrJoined, (found, joined) => joined ?? spelt(found));
}

function nodes(children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  return shown.map((child) => (child instanceof Node ? child : printable(String(child))));
}

function filled(element, classes, children) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.entries(value).forEach(([key, each]) => element.style.setProperty(key, each));
    else if (name === "onclick") element.addEventListener("click", (element.act = value));
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "title" && value) element.title = printable(value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

// h("a.button", {href}, "Open"): a tag with its classes, attributes if any, then children.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElement(tag), classes, children);
}

function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

function href(path, query = {}) {
  const search = String(
    new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")),
  );
  return `#/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

const measured = (format) => (value) => (value == null ? NOT_MEASURED : format(value));
// Python words some of the page's figures, so these round as it does: from the exact binary value, and a tie to even.
function rounding(maximumFractionDigits, minimumFractionDigits = 0) {
  const style = new Intl.NumberFormat("en", { maximumFractionDigits, minimumFractionDigits, roundingMode: "halfEven" });
  return (value) => style.format(value.toFixed(80));
}
const DECIMALS = [0, 1, 2].map((digits) => rounding(digits));
const [cents, millionths] = [rounding(2, 2), rounding(6)];
const fixed = (value, digits) => DECIMALS[digits](value);
const number = measured((value) => fixed(value, value >= 100 ? 0 : 2));
const percent = measured(
  (share) => `${fixed(share % 1 ? Math.min(Math.max(share * 100, 0.1), 99.9) : share * 100, 1)}%`,
);
const dollars = measured((usd) => `$${usd >= 0.1 || !usd ? cents(usd) : millionths(usd)}`);
const duration = measured((ms) => {
  if (ms < 1000) return `${fixed(ms, ms < 10 ? 1 : 0)} ms`;
  return ms < 120000 ? `${fixed(ms / 1000, ms < 10000 ? 2 : 1)} s` : `${fixed(ms / 60000, 1)} min`;
});
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const words = (name) => name.replaceAll("_", " ");
// A name, such as that of a metric or a task, keeps its case.
const capital = (text) => text.replace(/^[a-z](?=[a-z]*([ ,]|$))/, (letter) => letter.toUpperCase());
const share = (part) => `${100 * part}%`;

// Each tone has a sign as well as a colour.
const TONES = {
  green: "good",
  red: "bad",
  undecided: "doubt",
  passed: "good",
  improved: "good",
  no_change_detected: "good",
  failed: "bad",
  regressed: "bad",
  error: "bad",
  denied: "bad",
  missed: "bad",
  confirmed: "bad",
  blamed: "bad",
  missing: "bad",
  "not measured": "doubt",
  suspect: "doubt",
  flipped: "doubt",
  cleared: "good",
  better: "good",
  errored: "doubt",
  inconclusive: "doubt",
  incomparable: "doubt",
  injected: "doubt",
};
const toneOf = (state) => (Object.hasOwn(TONES, state) ? TONES[state] : "none");
const sign = (state) => h(`span.sign.${toneOf(state)}`, { role: "img", "aria-label": words(state) });
const badge = (state, text = words(state)) => h(`span.badge.${toneOf(state)}`, text);

function card(title, note, ...body) {
  return h("section.card", h("header", h("h2", title), note && h("p.note", note)), body);
}

function table(selector, headings, rows) {
  // On a phone a row becomes a block, in which each cell shows its heading.
  const cell = (content, at) => h("td", { "data-heading": headings[at] }, content);
  const body = h(
    "tbody",
    rows.map((cells) => h("tr", cells.map(cell))),
  );
  return h(
    selector,
    h(
      "thead",
      h(
        "tr",
        headings.map((heading) => h("th", { scope: "col" }, heading)),
      ),
    ),
    body,
  );
}

function facts(selector, pairs) {
  return h(
    selector,
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

function select(id, label, options, chosen, onChoice) {
  const choices = options.map(([value, text]) =>
    h("option", { value, selected: String(value) === String(chosen ?? "") }, text),
  );
  return h(
    "label.field",
    h("span", label),
    h("select", { id, onchange: (event) => onChoice(event.target.value) }, choices),
  );
}

// How far each list was unfolded, so that a running sweep's next update does not fold it again.
const unfolded = new Map();

// `draw` is given the first items, and a button adds more.
function paged(key, items, step, draw) {
  const holder = h("div.paged");
  const show = (count) => {
    const more = () => {
      unfolded.set(key, count + step);
      show(count + step);
      (holder.querySelector("button.more") ?? [...holder.querySelectorAll("a")].at(-1))?.focus({ preventScroll: true });
    };
    const left = items.length - count;
    const button = left > 0 && h("button.more", { onclick: more }, `Show more (${number(left)} left)`);
    holder.replaceChildren(...nodes([draw(items.slice(0, count)), button]));
  };
  show(unfolded.get(key) ?? step);
  return holder;
}

// Gives the focus back to whatever takes the place of the element that had it.
function keepingFocus(redraw) {
  const had = document.activeElement;
  const link = had.getAttribute("href");
  const likeIt = had.id ? `#${CSS.escape(had.id)}` : link ? `[href="${CSS.escape(link)}"]` : had.matches("h1") && "h1";
  const alike = () => (likeIt ? [...document.querySelectorAll(likeIt)] : []);
  const place = alike().indexOf(had);
  redraw();
  if (!had.isConnected) (alike()[place] ?? alike()[0])?.focus({ preventScroll: true });
}

// Replaces the children, but not a field that is in use: a menu would close, and typing would stop.
function replaceAround(parent, children) {
  const active = document.activeElement;
  const kept = active.matches("input, select") && [...parent.children].find((child) => child.contains(active));
  const at = kept ? children.findIndex((child) => child.querySelector(`#${active.id}`)) : -1;
  if (at < 0) return parent.replaceChildren(...children);
  const fresh = children[at].querySelector(`#${active.id}`);
  if (active.matches("select")) {
    const { value } = fresh;
    if (active.textContent !== fresh.textContent) active.replaceChildren(...fresh.options);
    active.value = value;
  }
  [...parent.children].filter((child) => child !== kept).forEach((child) => child.remove());
  kept.before(...children.slice(0, at));
  kept.after(...children.slice(at + 1));
}
