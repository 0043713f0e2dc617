// The frame around the views: addresses, the header, the keyboard, and following a running sweep.

const VIEWS = new Map([
  ["", overviewView],
  ["trials", trialsView],
  ["trial", trialView],
  ["pair", pairView],
  ["compare", compareView],
  ["matrix", matrixView],
]);
const KEYS = { j: "next", k: "previous", p: "pass", f: "fail", u: "unlabel", s: "save" };
const POLL_MS = 2000;
const THEME = "tooltrace theme";
const [header, main, footer] = ["header", "main", "footer"].map((tag) => document.querySelector(`body > ${tag}`));
const connection = h("span.connection", { role: "status" });
const scrolled = new Map();
let drawings = 0;
let isShown = false;
let drawing = Promise.resolve();

function currentRoute() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [view, name] = path.split("/").map((part) => new URLSearchParams(`part=${part}`).get("part"));
  const query = Object.fromEntries(new URLSearchParams(search));
  if (report.labelling) return { view: "label", name, query };
  const isOfTrial = view === "trial" || view === "pair";
  const trial = report.trials.get(name);
  return { view, query, trial, isOfTrial, group: trial?.group ?? groupWith(query.group ?? report.opens_at) };
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  remember(THEME, (root.dataset.theme = isDark ? "light" : "dark"));
}

function sweepMenu({ group }) {
  const choose = (key) => {
    const { view, isOfTrial } = currentRoute();
    location.hash = href([isOfTrial ? "" : view], { group: key });
  };
  const options = report.groups.toReversed().map((each) => [each.key, each.label]);
  if (!group && options.length) options.unshift(["", "Choose a sweep"]);
  return options.length > 1
    ? select("group", "Sweep", options, group?.key, choose)
    : h("span.note.field", group?.label);
}

function drawHeader(route) {
  const { view, group, isOfTrial } = route;
  const tab = (path, name) =>
    h(
      "a",
      { href: href([path], { group: group?.key }), "aria-current": path === (isOfTrial ? "trials" : view) && "page" },
      name,
    );
  const { home } = document.body.dataset;
  const tabs = report?.groups && [
    tab("", "Overview"),
    tab("trials", "Trials"),
    report.comparisons.length > 0 && tab("compare", "Compare"),
    matricesOf(group).length > 0 && tab("matrix", "Matrix"),
  ];
  replaceAround(
    header,
    nodes([
      home ? h("a.brand", { href: home }, "tooltrace") : h("b.brand", "tooltrace"),
      tabs && h("nav", tabs),
      connection,
      tabs && sweepMenu(route),
      h("button.theme", { id: "theme", onclick: switchTheme, "aria-label": "Switch between light and dark" }),
    ]),
  );
}

function embeddedNote() {
  const count = isLive ? null : [...report.trials.values()].filter(hasTranscript).length;
  if (isLive || count === report.trials.size) return null;
  const which = h(
    "a",
    { href: href(["trials"], { embedded: "yes" }) },
    `${number(count)} of ${counted(report.trials.size, "transcript")}`,
  );
  return h(
    "p.notice",
    `This file embeds `,
    which,
    ": examples of each task's causes and passes first. The figures cover every trial.",
  );
}

function damageNote({ damaged }) {
  const line = ({ bundle, problem }) => h("li", h("code", bundle), `: ${problem}`);
  const list = paged("damaged", damaged, 5, (shown) => h("ul.lines", shown.map(line)));
  return (
    damaged.length > 0 && h("div.notice.doubt", h("b", `${counted(damaged.length, "damaged bundle")} left out`), list)
  );
}

const message = (title, ...text) => h("section.card", h("h1", { tabindex: -1 }, title), h("p", text));

// A reload keeps the address, and the server then asks who it is.
function explained(error) {
  const reload = (event) => {
    event.preventDefault();
    location.reload();
  };
  return [error.message, error.state === "signed out" && [" ", h("a", { href: "", onclick: reload }, "Sign in again")]];
}

function failureNote(error, title) {
  document.getElementById("failure")?.remove();
  return h("p.notice.doubt", { id: "failure", role: "alert" }, h("b", `${title}. `), explained(error));
}

async function contentOf(route) {
  try {
    if (report.labelling) return await labelView(route);
    if (!report.groups.length) return message("No trials yet", isLive && "They appear here as they finish.");
    if (!route.group)
      return message("Not in this report", `The link names a sweep, “${route.query.group}”, that is not here.`);
    if (!VIEWS.has(route.view) || (route.isOfTrial && !route.trial))
      return message("Not in this report", "The link names a page or a trial that is not here.");
    const content = await VIEWS.get(route.view)(route);
    return route.view ? content : [damageNote(report), embeddedNote(), content];
  } catch (error) {
    return message("This cannot be shown", explained(error));
  }
}

// Returns false if a later drawing overtook this one.
async function draw(route) {
  const own = ++drawings;
  const content = await contentOf(route);
  if (own !== drawings) return false;
  isShown = Boolean(route.trial);
  keepingFocus(() => {
    drawHeader(route);
    main.replaceChildren(...nodes([content]));
  });
  document.title = `${main.querySelector("h1").textContent} · tooltrace`;
  return true;
}

async function navigate() {
  const route = currentRoute();
  if (!(await draw(route))) return;
  if (document.activeElement.matches("select")) return; // Its arrow keys may go on.
  main.querySelector("h1").focus({ preventScroll: true });
  const call = document.getElementById(`call-${route.query.call}`);
  if (call) call.scrollIntoView({ block: "center" });
  else scrollTo(0, scrolled.get(location.hash) ?? 0);
}

// A trial that is on show cannot change, so it is left alone.
async function update() {
  const route = currentRoute();
  const view = [...main.children].find((each) => each.update);
  if (view && route.group) view.update(route);
  if ((view && route.group) || isShown) keepingFocus(() => drawHeader(route));
  else await draw(route);
}

function showConnection(tone, state) {
  if (connection.textContent === state) return false;
  connection.replaceChildren(badge(tone, state));
  return true;
}

async function follow() {
  try {
    if (!document.hidden) {
      if (await loadReport()) await update();
      document.getElementById("failure")?.remove();
      showConnection("passed", "live");
    }
  } catch (error) {
    const isNews = showConnection("errored", error.state ?? "not updating");
    if (isNews || !document.getElementById("failure")) main.prepend(failureNote(error, "This page is not up to date"));
  }
  setTimeout(follow, POLL_MS);
}

function leaveSearch(field) {
  if (!field.value) return field.blur();
  field.value = "";
  field.dispatchEvent(new Event("input"));
}

function moveInList(step) {
  const links = [...main.querySelectorAll(".trials a.task")];
  links[Math.max(0, links.indexOf(document.activeElement) + step)]?.focus();
}

async function openSearch() {
  const { group } = currentRoute();
  if (group && !document.getElementById("search")) {
    history.pushState(null, "", trialsHref(group));
    await navigate();
  }
  document.getElementById("search")?.focus();
}

// Keys act in the order that they were typed, each on the page that the one before led to.
async function press(key) {
  if (main.querySelector(".trials")) return "jk".includes(key) && moveInList(key === "j" ? 1 : -1);
  const control = document.getElementById(KEYS[key]);
  if (!control?.href) return control?.act();
  scrolled.set(location.hash, scrollY);
  history.pushState(null, "", control.href);
  await navigate();
}

function onKey(event) {
  const { key, target } = event;
  if (key === "Escape" && target.matches("input")) {
    event.preventDefault();
    leaveSearch(target);
  }
  if (target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (Object.hasOwn(KEYS, key)) drawing = drawing.then(() => press(key));
  if (key === "/") {
    event.preventDefault();
    openSearch();
  }
}

function drawFooter() {
  const key = (name) => h("kbd", name);
  const keys = report.labelling
    ? [
        key("p"),
        " pass · ",
        key("f"),
        " fail · ",
        key("j"),
        " ",
        key("k"),
        " next and previous",
        !isLive && [" · ", key("s"), " save"],
      ]
    : [key("/"), " search · ", key("j"), " ", key("k"), " next and previous · arrow keys move in a grid"];
  footer.append(h("p", keys), h("p", `tooltrace-pytest ${report.framework_version}`));
}

async function start() {
  if (["light", "dark"].includes(remembered(THEME))) document.documentElement.dataset.theme = remembered(THEME);
  await loadReport();
  if (report.labelling) restoreLabels();
  drawFooter();
  history.scrollRestoration = "manual";
  addEventListener("keydown", onKey);
  addEventListener("hashchange", ({ oldURL }) => {
    scrolled.set(new URL(oldURL).hash, scrollY);
    drawing = navigate();
  });
  await navigate();
  if (isLive && !report.labelling) follow();
}

start().catch((error) => {
  drawHeader({});
  main.replaceChildren(message("The report could not be loaded", explained(error)));
});
