// Every trial, to filter, search and sort. The address holds the choices, so a list can be linked to.

const GRAVITY = ["failed", "errored", "cancelled", "unscored", "passed"];
const FILTERS = ["q", "outcome", "task", "reason", "column", "value", "confirming", "embedded", "order"];
const most = (figure) => (one, other) => (other[figure] ?? -1) - (one[figure] ?? -1);
const ORDERS = new Map([
  ["", ["Failures first", (one, other) => GRAVITY.indexOf(one.outcome) - GRAVITY.indexOf(other.outcome)]],
  ["task", ["Task", () => 0]],
  ["time", ["Slowest", most("wall_ms")]],
  ["cost", ["Dearest", most("cost_usd")]],
  ["steps", ["Most steps", most("steps")]],
]);

const filtersIn = (query) => Object.fromEntries(FILTERS.filter((key) => query[key]).map((key) => [key, query[key]]));
const cellOf = (task, column) => (Object.hasOwn(task.case, column) ? task.case[column] : null);

// All that its row shows, as the row shows it, and its case.
function searchedText(trial) {
  const { task, name, number, outcome, cause, reason, answer } = trial;
  const parts = [task.id, name, `trial ${number}`, outcome, cause, reason, answer, ...Object.values(task.case)];
  return (trial.text ??= printable(parts.join("\n")).toLowerCase());
}

function matching(group, query) {
  const terms = printable(query.q ?? "")
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean);
  const fits = (trial) =>
    (!query.outcome || trial.outcome === query.outcome) &&
    (!query.task || trial.task.id === query.task) &&
    (!query.reason || trial.reason === query.reason) &&
    (!query.column || !query.value || cellOf(trial.task, query.column) === query.value) &&
    (!query.embedded || hasTranscript(trial)) &&
    terms.every((term) => searchedText(trial).includes(term));
  const trials = query.confirming ? group.confirmations : group.trials;
  return trials.filter(fits).sort((ORDERS.get(query.order) ?? ORDERS.get(""))[1]);
}

function trialRow(trial, query) {
  const figure = (format, value) => (value == null ? h("span.note", NOT_MEASURED) : format(value));
  return [
    h(
      "div.named",
      sign(trial.outcome),
      h(
        "div",
        h("a.task", { href: trialHref(trial, filtersIn(query)) }, trial.task.id),
        h("small", `trial ${trial.number}`, !hasTranscript(trial) && ", transcript not embedded"),
      ),
    ),
    trial.cause ? [trial.cause, h("small", trial.reason)] : h("span.note", trial.answer),
    figure(number, trial.score),
    figure(number, trial.steps),
    figure(duration, trial.wall_ms),
    figure(dollars, trial.cost_usd),
  ];
}

// Each is its key, its label, and its options besides the first, "All".
function filtersOf(group, query) {
  const every = [...group.trials, ...group.confirmations];
  const tasks = [...group.tasks.values()];
  const plain = (values) => [...new Set(values)].filter(Boolean).map((value) => [value, value]);
  const columns = plain(tasks.flatMap((task) => Object.keys(task.case)));
  return [
    ["outcome", "Outcome", plain(every.map((trial) => trial.outcome))],
    ["task", "Task", plain(group.tasks.keys())],
    ["reason", "Cause", plain(every.map((trial) => trial.reason))],
    (columns.length > 0 || query.column) && ["column", "Column", columns],
    query.column && ["value", "Value", plain(tasks.map((task) => cellOf(task, query.column)))],
    (group.confirmations.length > 0 || query.confirming) && [
      "confirming",
      "Counted",
      [["yes", "Run again"]],
      "In the rate",
    ],
    (!every.every(hasTranscript) || query.embedded) && ["embedded", "Transcript", [["yes", "Embedded"]]],
    ["order", "Order", [...ORDERS].slice(1).map(([key, [name]]) => [key, name]), ORDERS.get("")[0]],
  ].filter(Boolean);
}

function trialsView({ group, query }) {
  const [count, list] = [h("p.note", { role: "status" }), h("div")];
  const choose = (key) => (value) => {
    query[key] = value;
    if (key === "column") delete query.value;
    history.replaceState(null, "", trialsHref(group, query));
    redraw();
  };
  const search = h("input", {
    id: "search",
    type: "search",
    value: query.q,
    placeholder: "Task, cause, answer or case",
    oninput: (event) => choose("q")(event.target.value),
  });
  const filters = h("div.filters", { role: "search" }, h("label.field.wide", h("span", "Search"), search));
  const redraw = () => {
    const unknown = [];
    const menus = filtersOf(group, query).map(([key, label, options, first = "All"]) => {
      const isUnknown = query[key] && !options.some(([value]) => value === query[key]);
      if (isUnknown) unknown.push(`the ${label.toLowerCase()} “${query[key]}”`);
      const all = [["", first], ...options, ...(isUnknown ? [[query[key], query[key]]] : [])];
      return select(key, label, all, query[key], choose(key));
    });
    replaceAround(filters, [filters.firstChild, ...menus]);
    const trials = matching(group, query);
    const headings = ["Trial", "Cause, or answer", "Score", "Steps", "Time", "Cost"];
    count.textContent = query.confirming
      ? `${number(trials.length)} of ${counted(group.confirmations.length, "trial")} that the gate added, and no rate counts`
      : `${number(trials.length)} of ${counted(group.trials.length, "trial")}`;
    const rows = (shown) =>
      shown.length
        ? table(
            "table.trials",
            headings,
            shown.map((trial) => trialRow(trial, query)),
          )
        : h("p.empty", "No trial matches.");
    const notice = unknown.length > 0 && h("p.notice.doubt", `Nothing in this sweep has ${unknown.join(" or ")}.`);
    keepingFocus(() => list.replaceChildren(...nodes([notice, paged("trials", trials, 100, rows)])));
  };
  redraw();
  const view = h("section.card", h("header", h("h1", { tabindex: -1 }, "Trials"), count), filters, list);
  // A running sweep's news must not take a field from under its user.
  view.update = (route) => {
    group = route.group;
    redraw();
  };
  return view;
}
