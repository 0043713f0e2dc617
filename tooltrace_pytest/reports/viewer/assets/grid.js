// Tasks by trials.

const CELLS_IN_A_ROW = 100;
const rowsAtOnce = ({ overall }) =>
  Math.round(Math.min(Math.max((600 * overall.tasks) / (overall.planned || 1), 6), 30));

// What a rate leaves out, and what the rest could make of it.
function coverage(summary) {
  if (summary.errored == null) return `${number(summary.planned)} planned`;
  const missing = ["errored", "cancelled", "unscored"].filter((outcome) => summary[outcome] || outcome === "errored");
  const counts = missing.map(
    (outcome) => `${number(summary[outcome])} ${outcome === "cancelled" ? "without a result" : outcome}`,
  );
  const bounds =
    summary.n < summary.planned ? `; ${percent(summary.rate_low)} to ${percent(summary.rate_high)} with those` : "";
  return `${number(summary.planned)} planned, ${counts.join(", ")}${bounds}`;
}

function rateOf(summary) {
  const figure = summary.n
    ? [h("b", percent(summary.rate)), h("span.note", `${number(summary.passed)}/${number(summary.n)}`)]
    : NOT_MEASURED;
  const isWhole = summary.n === summary.planned;
  return h(
    "div.rate",
    { title: isWhole ? null : coverage(summary) },
    h("span", figure),
    intervalBar(summary),
    !isWhole && h("small", coverage(summary)),
  );
}

function trialCell(trial, at) {
  const label = `Trial ${trial.number}: ${trial.outcome}`;
  const title = trial.cause ? `${label}\n${trial.cause}` : label;
  const attributes = { href: trialHref(trial), "aria-label": label, title, tabindex: at ? -1 : 0 };
  return h(`a.sign.${toneOf(trial.outcome)}`, attributes);
}

function cells(task, group) {
  const shown = task.trials.slice(0, CELLS_IN_A_ROW).map(trialCell);
  const absent = Math.max(0, Math.min(task.planned, CELLS_IN_A_ROW) - shown.length);
  const holes = Array.from({ length: absent }, () => h("span.sign.absent", { title: "No result" }));
  const more = task.trials.length - shown.length;
  return h(
    "div.cells",
    shown,
    holes,
    more > 0 && h("a.note", { href: trialsHref(group, { task: task.id }) }, `+${number(more)}`),
  );
}

// The trials that the gate added.
function confirmationCells({ id, confirmations }, group) {
  const all = h("a.note", { href: trialsHref(group, { task: id, confirming: "yes" }) }, "run again, and in no rate");
  return confirmations.length > 0 && h("div.cells.again", confirmations.slice(0, CELLS_IN_A_ROW).map(trialCell), all);
}

// Tab reaches each row, and the arrow keys each cell.
function moveInGrid(event) {
  const row = event.target.closest(".cells");
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (!row || !step || event.altKey || event.metaKey) return;
  const rows = [...event.currentTarget.querySelectorAll(".cells:has(a)")];
  const links = rows[rows.indexOf(row) + step[0]]?.querySelectorAll("a") ?? [];
  links[Math.min([...row.querySelectorAll("a")].indexOf(event.target) + step[1], links.length - 1)]?.focus();
  event.preventDefault();
}

const worstFirst = (group) => [...group.tasks.values()].sort((one, other) => (one.rate ?? -1) - (other.rate ?? -1));
const taskLink = (group, id) => h("a.task", { href: trialsHref(group, { task: id }) }, id);

function gridCard(group) {
  const row = (task) => [taskLink(group, task.id), rateOf(task), [cells(task, group), confirmationCells(task, group)]];
  const grid = paged("grid", worstFirst(group), rowsAtOnce(group), (tasks) =>
    table("table.grid", ["Task", "Pass rate, 95% interval", "Trials"], tasks.map(row)),
  );
  const outcomes = new Set(["passed", "failed", "errored", ...group.trials.map((trial) => trial.outcome)]);
  const key = h(
    "span.legend",
    [...outcomes].map((outcome) => h("span", h(`i.sign.${toneOf(outcome)}`), outcome)),
  );
  return card("Tasks by trials, worst first", key, h("div", { onkeydown: moveInGrid }, grid));
}
