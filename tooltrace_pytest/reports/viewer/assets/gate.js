// What the gate says of each task.

function gateRow(group, { task_id, statuses, details, divergence, example }) {
  const task = group.tasks.get(task_id);
  const shown = task?.trials.find((trial) => trial.number === example);
  return [
    task ? taskLink(group, task_id) : h("b", task_id),
    h(
      "div.badges",
      statuses.map((status) => badge(status)),
    ),
    [
      details.map((line) => h("p", capital(line))),
      divergence && changeBlock(divergence.recorded, divergence.now),
      shown && h("a", { href: trialHref(shown) }, `Trial ${shown.number}`),
      task && confirmationCells(task, group),
    ],
  ];
}

function gateCard({ current, task_rows, source, reuse }) {
  const draw = (rows) =>
    table(
      "table.gate",
      ["Task", "Status", "Why"],
      rows.map((row) => gateRow(current, row)),
    );
  const title = source === "report" ? "Task by task" : "The gate, task by task";
  const notes = reuse.map((line) => h("p.note", capital(line)));
  const list = task_rows.length > 0 && paged("gate", task_rows, 10, draw);
  return (list || reuse.length > 0) && card(title, null, list, notes.length > 0 && h("div.footnotes", notes));
}
