// Two sweeps or agents, with the gate's verdicts.

const setting = (value) => (value == null ? h("i", "not set") : h("code", value || '""'));

function metricsCard({ metrics, baseline_runs, current_runs, tasks, sides }) {
  const reach = Math.min(Math.max(2, ...metrics.flatMap((row) => row.gains ?? []).map(Math.abs)) * 1.1, 8);
  const row = (each) => [
    h("b", words(each.metric)),
    each.baseline ?? NOT_MEASURED,
    each.current ?? NOT_MEASURED,
    [each.change, each.interval && h("small", each.interval)],
    [changeBar(each, reach), each.minimum && h("small", `minimum effect ${each.minimum}`)],
    [badge(each.red ? "regressed" : each.verdict, each.words), each.note && h("small", each.note)],
  ];
  const headings = ["Metric", ...sides, "Change, 95% interval", "← worse, better →", "Verdict"];
  const scope = `${number(baseline_runs)} and ${number(current_runs)} trials. Figures are means over ${counted(tasks, "task")}.`;
  return metrics.length > 0 && card("Verdicts", scope, table("table.metrics", headings, metrics.map(row)));
}

function taskByTaskCard({ baseline, current, sides }) {
  if (!baseline) return null;
  const shared = [...current.tasks.values()]
    .filter((task) => baseline.tasks.has(task.id))
    .map((task) => [baseline.tasks.get(task.id), task]);
  const gap = ([was, now]) => (was.rate == null || now.rate == null ? 0 : Math.abs(was.rate - now.rate));
  const rows = ([was, now]) => [
    [taskLink(current, now.id), h("small", sides[0]), rateOf(was), cells(was, baseline)],
    [
      was.fingerprint !== now.fingerprint && h("small", "the task itself differs"),
      h("small", sides[1]),
      rateOf(now),
      cells(now, current),
    ],
  ];
  const draw = (pairs) =>
    table("table.grid.both", ["Task", "Side", "Pass rate, 95% interval", "Trials"], pairs.flatMap(rows));
  const list = paged(
    "tasks",
    shared.sort((one, other) => gap(other) - gap(one)),
    rowsAtOnce(current),
    draw,
  );
  return (
    shared.length > 0 && card("Both sides, largest difference first", null, h("div", { onkeydown: moveInGrid }, list))
  );
}

function groupsCard() {
  const row = (group) => [
    [
      h("a.task", { href: href([], { group: group.key }) }, group.label),
      group.overall.scripted && h("small", "scripts only: no model was measured"),
    ],
    rateOf(group.overall),
    dollars(group.overall.cost.cost_usd),
    duration(group.overall.wall_ms_p50),
    badge(group.banner.status),
  ];
  const headings = ["Sweep", "Pass rate, 95% interval", "Cost", "Median trial", "Build"];
  const list = paged("groups", report.groups.toReversed(), 20, (shown) =>
    table("table.sweeps", headings, shown.map(row)),
  );
  return report.groups.length > 1 && card("In this report", null, list);
}

function compareView({ group, query }) {
  const offered = ["current", "baseline"].flatMap((side) => report.comparisons.filter((each) => each[side] === group));
  if (!offered.length)
    return [banner("none", "No comparison", "This sweep was compared with no other", []), groupsCard()];
  const comparison = offered[Number(query.with)] ?? offered[0];
  const { verdict, label, title, notes, against, sides, differences, moved, current } = comparison;
  const who = h("span", h("b", current.label), " against ", h("b", against));
  const top = banner(verdict, capital(label), comparison.source === "agents" ? title : capital(title), [
    who,
    notes.map(capital),
  ]);
  if (offered.length > 1) {
    const options = offered.map((each, at) => [at, `${each.current.label} against ${each.against}`]);
    const choose = (at) => (location.hash = href(["compare"], { group: group.key, with: at }));
    top.prepend(h("div.actions", select("with", "Comparison", options, query.with, choose)));
  }
  const changes = differences.map((each) => [h("code", each.what), setting(each.baseline), setting(each.current)]);
  return [
    top,
    metricsCard(comparison),
    gateCard(comparison),
    changes.length > 0 && card("What differs", null, table("table", ["Setting", ...sides], changes)),
    moved.length > 0 && card("Tasks that moved", null, moversTable(current, moved)),
    taskByTaskCard(comparison),
    groupsCard(),
  ];
}
