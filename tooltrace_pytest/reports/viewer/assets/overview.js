// The first page: what got worse, and why.

function banner(state, label, title, lines, otherBadge) {
  const items = nodes(lines).map((line) => h("li", line));
  const list = items.length > 0 && h("ul", items);
  const badges = h("p.badges", badge(state, label), otherBadge && badge(...otherBadge));
  return h(`section.banner.${toneOf(state)}`, badges, h("h1", { tabindex: -1 }, title), list);
}

// Every word of it is Python's.
function verdictBanner(group, comparison) {
  const { status, label, title, reasons, caveats, details, own } = group.banner;
  const isCompared = report.comparisons.some((each) => each.current === group);
  const link = comparison ? "Every metric's verdict" : "Comparisons made for this report";
  const hasRivals = report.groups.some((each) => each !== group && each.sweep_id === group.sweep_id);
  return banner(
    status,
    label,
    [title, hasRivals && h("span.note", ` · ${group.agent}`)],
    [
      reasons.map((line) => h("span.reason", capital(line))),
      caveats.map((line) => h("b", line)),
      details.map((line) => h("span.note", capital(line))),
      isCompared && h("a", { href: href(["compare"], { group: group.key }) }, link),
    ],
    own,
  );
}

function rivalsCard(group) {
  const rivals = report.groups.filter((each) => each.sweep_id === group.sweep_id);
  const row = (each) => [
    h("a.task", { href: href([], { group: each.key }), "aria-current": each === group && "page" }, each.agent),
    rateOf(each.overall),
    each.own_verdict && [badge(each.own_verdict.status), h("small", each.own_verdict.reasons[0])],
  ];
  const ranking = new Map(report.rankings).get(group.sweep_id);
  const list = paged("rivals", rivals, 8, (shown) =>
    table("table.rivals", ["Agent", "Pass rate, 95% interval", "By itself"], shown.map(row)),
  );
  return rivals.length > 1 && card("The sweep's agents", ranking && `For tasks like these, ${ranking}`, list);
}

function columnsCard(group, query) {
  const columns = group.by_column;
  if (!columns.length) return null;
  const list = h("div");
  const show = (name) => {
    const column = columns.find((each) => each.name === name) ?? columns[0];
    const row = (each) => [
      h("a.task", { href: trialsHref(group, { column: column.name, value: each.value }) }, each.value),
      rateOf(each),
      number(each.tasks),
    ];
    list.replaceChildren(
      table("table.by-column", [column.name, "Pass rate, 95% interval", "Cases"], column.values.map(row)),
    );
  };
  const choose = (by) => {
    history.replaceState(null, "", href([], { group: group.key, by }));
    show(by);
  };
  show(query.by);
  const options = columns.map(({ name }) => [name, name]);
  return h(
    "section.card",
    h("header", h("h2", "Cases by column"), select("by", "Group by", options, query.by, choose)),
    list,
  );
}

// Each entry is a task's id, its figures, and whether its failures would explain them.
function tasksWithCauses(group, heading, entries) {
  const row = ([id, figures, isExplained]) => {
    const failed = (isExplained && group.tasks.get(id)?.trials.filter((trial) => trial.outcome === "failed")) || [];
    const [, trials] = heaps(failed, kindOf)[0] ?? [];
    if (!trials) return [taskLink(group, id), figures, null, null];
    const example = exampleOf(trials);
    const often = h("small", `in ${number(trials.length)} of ${counted(failed.length, "failure")}`);
    return [
      taskLink(group, id),
      figures,
      [h("a", { href: trialHref(example) }, example.cause), often],
      pairLink(example, "a.button"),
    ];
  };
  const headings = ["Task", heading, "Commonest cause", "Where it goes wrong"];
  return paged("movers", entries, 5, (shown) => table("table.movers", headings, shown.map(row)));
}

function moversTable(group, movers, most = Infinity) {
  const move = ({ baseline, current, worse, metric, established }) => [
    h("span.move", `${baseline} → `, h(worse ? "b.worse" : "b.better", current)),
    h("small.move", words(metric), !established && ", may be chance"),
  ];
  const entry = ([id, own]) => [id, own.slice(0, most).map(move), own.some((each) => each.worse && each.by_outcome)];
  return tasksWithCauses(group, "Change", [...Map.groupBy(movers, (mover) => mover.task_id)].map(entry));
}

function troubleCard(group, comparison) {
  const worse = comparison?.moved.filter((mover) => mover.worse) ?? [];
  if (worse.length) return card("What got worse", null, moversTable(group, worse, 1));
  const failing = worstFirst(group).filter((task) => task.passed < task.n);
  const entry = (task) => [
    task.id,
    h("span.move", h("b.worse", number(task.n - task.passed)), ` of ${number(task.n)}`),
    true,
  ];
  return failing.length > 0 && card("What failed most", null, tasksWithCauses(group, "Failed", failing.map(entry)));
}

function tiles({ overall }) {
  const tile = (name, value, ...notes) =>
    h("div.tile", h("h2", name), h(value === NOT_MEASURED ? "p.figure.note" : "p.figure", value), notes);
  const note = (text) => h("p.note", text);
  const [k, allPass] = estimable(overall.pass_hat_k).findLast(([each]) => each <= 10) ?? ["k"];
  const { cost, latency } = overall;
  const from = (trials) => (trials && trials < overall.n ? `, from ${counted(trials, "trial")}` : "");
  const interval = overall.n > 0 && [
    intervalBar(overall),
    note(`95% interval: ${percent(overall.ci_low)} to ${percent(overall.ci_high)}`),
  ];
  const flaky =
    overall.flakiness.flaky != null &&
    note(`${number(overall.flakiness.flaky_tasks)} of ${counted(overall.tasks, "task")} both passed and failed`);
  return h(
    "section.tiles",
    tile(
      `Pass rate, ${number(overall.passed)} of ${number(overall.n)}`,
      percent(overall.rate),
      interval,
      note(coverage(overall)),
    ),
    tile(
      `pass^${k}`,
      percent(allPass),
      note(`The chance that ${k === 1 ? "one trial of a task passes" : `all of ${k} trials of a task pass`}`),
      flaky,
    ),
    tile(
      `Cost${from(cost.trials_with_cost)}`,
      dollars(cost.cost_usd),
      note(`Tokens: ${number(cost.total_tokens)}${from(cost.trials_with_tokens)}`),
    ),
    tile(
      "Median trial",
      duration(overall.wall_ms_p50),
      note(`95th percentile: ${duration(overall.wall_ms_p95)}`),
      note(`First token: ${duration(latency.time_to_first_token_ms_p50)}`),
    ),
  );
}

function causesCard(group) {
  const byReason = heaps(
    group.trials.filter((trial) => trial.cause),
    (trial) => trial.reason,
  );
  if (!byReason.length) return null;
  const line = ([, trials]) => {
    const example = exampleOf(trials);
    const tasks = new Set(trials.map((trial) => trial.task.id));
    const where = tasks.size > 1 ? counted(tasks.size, "task") : [...tasks][0];
    return h(
      "li",
      h("span.count", number(trials.length)),
      h("div", h("a", { href: trialHref(example) }, example.cause), h("small", where)),
    );
  };
  const section = ([reason, trials]) =>
    h(
      "div.cause",
      h(
        "h3",
        sign(trials[0].outcome),
        reason,
        h("a.note", { href: trialsHref(group, { reason }) }, counted(trials.length, "trial")),
      ),
      h(
        `span.meter.${toneOf(trials[0].outcome)}`,
        h("i", { style: { width: share(trials.length / byReason[0][1].length) } }),
      ),
      paged(reason, heaps(trials, kindOf), 3, (causes) => h("ul", causes.map(line))),
    );
  return card(
    "Failures by cause",
    "A heading that names a call is a guess from the trace",
    h("div.causes", byReason.map(section)),
  );
}

function plotCards({ overall, histograms }, comparison) {
  const curves = [
    ["main", "pass^k (all)", overall.pass_hat_k],
    ["second", "pass@k (any)", overall.pass_at_k],
  ];
  if (comparison?.baseline) curves.push(["earlier", "baseline pass^k", comparison.baseline.overall.pass_hat_k]);
  const [title, spend] =
    histograms.cost_usd || !histograms.total_tokens
      ? ["Cost of a trial", histogramPlot(histograms.cost_usd, dollars)]
      : ["Tokens of a trial", histogramPlot(histograms.total_tokens, number)];
  return h(
    "div.plots",
    card("Reliability over k trials", null, curvePlot(curves)),
    card("Time of a trial", null, histogramPlot(histograms.wall_ms, duration)),
    card(title, null, spend),
  );
}

function detailsCard({ overall, skipped, scores }) {
  const listed = (counts) =>
    Object.entries(counts)
      .map(([name, count]) => `${words(name)} ${number(count)}`)
      .join(", ");
  const { resistance, behaviour } = overall;
  const { finished, ...early } = behaviour.finish_reasons;
  const details = [
    ["Mean score", number(overall.score_mean)],
    ["Mean steps", number(overall.steps_mean)],
    ...scores,
    [
      "Planted text",
      resistance &&
        `reached the agent in ${number(resistance.exposed)} of ${counted(resistance.trials, "trial")}; it resisted in ${number(resistance.resisted)}`,
    ],
    ["Ended early", listed(early)],
    ["The agent said", listed(behaviour.finish_states)],
    ["Anomalies", listed(behaviour.anomalies)],
    ["Provider retries", behaviour.provider_retries],
    ...Object.entries(overall.judges).map(([name, each]) => [
      `Judge ${name}`,
      `${number(each.score_mean)} over ${counted(each.graded, "trial")}: a model's opinion, no part of the rate`,
    ]),
    ...Object.entries(overall.helper_cost).map(([role, each]) => [
      `The ${role} model`,
      `cost ${dollars(each.cost_usd)}, tokens ${number(each.total_tokens)}`,
    ]),
    ...heaps(Object.keys(skipped), (id) => skipped[id]).map(([reason, ids]) => [
      "Skipped",
      [ids.join(", "), h("small", reason)],
    ]),
  ];
  return card(
    "Details",
    null,
    facts(
      "dl.facts.broad",
      details.filter(([, value]) => value),
    ),
  );
}

function overviewView({ group, query }) {
  const comparison = comparisonOf(group);
  return [
    verdictBanner(group, comparison),
    rivalsCard(group),
    troubleCard(group, comparison),
    comparison && gateCard(comparison),
    tiles(group),
    gridCard(group),
    columnsCard(group, query),
    causesCard(group),
    plotCards(group, comparison),
    detailsCard(group),
  ];
}
