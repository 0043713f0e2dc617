// A matrix: its cells, the effect of each axis, and each task across the cells.

const cellName = (cell) => cell.values.join(" · ");
const matricesOf = (group) => report.matrices.filter(({ cells }) => cells.some((cell) => cell.group === group?.key));

function cellsCard({ axes, cells }) {
  const row = (cell, at) => [
    h("a.task", { href: href([], { group: cell.group }) }, h("span.call-number", at + 1), " ", cellName(cell)),
    rateOf(groupWith(cell.group).overall),
    dollars(cell.cost_usd_mean),
    number(cell.total_tokens_mean),
  ];
  const headings = [axes.join(" · "), "Pass rate, 95% interval", "Cost a trial", "Tokens a trial"];
  return card("Cells", null, table("table.cell-rates", headings, cells.map(row)));
}

function costCard({ cells }) {
  const figures = [
    ["cost", "cost_usd_mean", dollars],
    ["tokens", "total_tokens_mean", number],
  ];
  const has = (figure) => cells.map((cell, at) => ({ ...cell, at })).filter((cell) => cell.n && cell[figure] != null);
  const [name, figure, format] = figures.find(([, each]) => has(each).length) ?? figures[0];
  const points = has(figure).map((cell) => ({ ...cell, x: cell[figure], mark: cell.at + 1, name: cellName(cell) }));
  const absent = cells.length - points.length;
  const note = points.length > 0 && absent > 0 && `Not measured in ${counted(absent, "cell")}`;
  return card(`Success against ${name} a trial`, note, scatterPlot(points, format));
}

function effectsCard({ effects: [headings, ...rows] }) {
  const note = "Paired by task and averaged over the other axes, with 95% intervals";
  return rows.length > 0 && card("Effect of each axis", note, table("table.effects", headings.map(capital), rows));
}

function acrossCard({ cells }) {
  const groups = cells.map((cell) => groupWith(cell.group));
  const ids = [...new Set(groups.flatMap((group) => [...group.tasks.keys()]))];
  const ratesOf = (id) => groups.map((group) => group.tasks.get(id)?.rate).filter((rate) => rate != null);
  const spreads = new Map(ids.map((id) => [id, Math.max(0, ...ratesOf(id)) - Math.min(1, ...ratesOf(id))]));
  const cell = (id) => (group) => {
    const task = group.tasks.get(id);
    if (!task?.n) return h("span.note", NOT_MEASURED);
    const attributes = { href: trialsHref(group, { task: id }), style: { "--missed": share(1 - task.rate) } };
    return h("a.heat", attributes, `${number(task.passed)}/${number(task.n)}`);
  };
  const draw = (shown) =>
    h(
      "div.scrolls",
      { tabindex: 0, role: "group", "aria-label": "Each task across the cells" },
      table(
        "table.across",
        ["Task", ...cells.map(cellName)],
        shown.map((id) => [id, ...groups.map(cell(id))]),
      ),
    );
  ids.sort((one, other) => spreads.get(other) - spreads.get(one));
  return card("Each task across the cells", "Trials that passed, widest spread first", paged("across", ids, 30, draw));
}

function matrixView({ group }) {
  const [matrix] = matricesOf(group);
  if (!matrix) return message("No matrix", "This sweep varied no setting.");
  const size = `${counted(matrix.cells.length, "cell")}: ${matrix.axes.join(" by ")}`;
  return [
    h("section.card", h("h1", { tabindex: -1 }, `Matrix of ${matrix.agent}`), h("p.note", size)),
    h("div.halves", cellsCard(matrix), costCard(matrix)),
    effectsCard(matrix),
    acrossCard(matrix),
  ];
}
