// A failing trial beside a passing one. Python lined up their calls, and marked the step that went wrong if it could.

const CALLS_BEFORE = 2;

// Each call by its number, with what the model said just before it.
function callsOf({ steps }) {
  const saidBefore = (at) =>
    steps[at - 1]?.kind === "model_turn"
      ? steps[at - 1].fields.filter(([name]) => name === "text" || name === "reasoning")
      : [];
  const said = (at) => saidBefore(at).map(([name, text]) => [`the model's ${name}`, text]);
  return new Map(steps.flatMap((step, at) => (step.call ? [[step.call, { ...step, said: said(at) }]] : [])));
}

function callSide(trial, step, other, isOpen) {
  if (!step) return h("div.side.gap", { "data-side": trial.outcome }, "not called");
  const name = h(
    "a",
    { href: trialHref(trial, { call: step.call }) },
    h("span.call-number", step.call),
    h("b", contrasted(step.title, other?.title)),
  );
  const body = isOpen && [
    fieldList(step.said),
    fieldList(step.arguments, other?.arguments),
    fieldList(step.fields, other?.fields),
  ];
  const line = h("div.what", name, stepBadges(step), !isOpen && h("span.gist", contrasted(step.gist, other?.gist)));
  return h("div.side", { "data-side": trial.outcome, style: { "--depth": Math.min(step.depth, 6) } }, line, body);
}

async function pairView({ trial, query }) {
  const failing = hasTranscript(trial) ? await transcriptOf(trial) : null;
  const offered = failing?.beside?.passes.filter((each) => hasTranscript(report.trials.get(each.name))) ?? [];
  if (!offered.length) throw new Error("This report holds no passing transcript to set beside that trial.");
  const { name, about, rows, marked } = offered.find((each) => each.name === query.beside) ?? offered[0];
  const twin = report.trials.get(name);
  const passing = await transcriptOf(twin);
  const [left, right] = [passing, failing].map(callsOf);

  // What follows from a trial's own values is not marked.
  const row = ([one, other, relation], isOpen = false) => {
    const steps = [left.get(one), right.get(other)];
    const [against, otherAgainst] = relation === "differs" ? steps.toReversed() : [];
    return h(
      relation === "differs" ? "div.pair" : "div.pair.same",
      { "data-relation": relation },
      callSide(twin, steps[0], against, isOpen),
      callSide(trial, steps[1], otherAgainst, isOpen),
    );
  };
  const plain = (from, to) => rows.slice(from, to).map((each) => row(each));
  const folded = Math.max(0, (marked ?? 0) - CALLS_BEFORE);
  const calls =
    marked == null
      ? plain(0)
      : [
          folded > 0 && h("details", h("summary", counted(folded, "earlier call")), plain(0, folded)),
          plain(folded, marked),
          h("div.parting", h("h3", "It went wrong here"), row(rows[marked], true)),
          plain(marked + 1),
        ];
  const both = (title, draw) => [
    h("h3", title),
    h(
      "div.pair",
      h("div.side", { "data-side": "passed" }, draw(passing, failing)),
      h("div.side", { "data-side": "failed" }, draw(failing, passing)),
    ),
  ];
  const sweepOf = ({ group }) => {
    if (group === comparisonOf(trial.group)?.baseline) return "the baseline";
    return group.sweep_id === trial.group.sweep_id ? group.agent : `sweep ${group.sweep_id ?? group.agent}`;
  };
  const nameOf = (each) => `trial ${each.number}${each.group === trial.group ? "" : ` of ${sweepOf(each)}`}`;
  const heading = (each) =>
    h("h2.side", sign(each.outcome), h("a", { href: trialHref(each) }, `${capital(each.outcome)}: ${nameOf(each)}`));
  const choose = (name) => (location.hash = href(["pair", trial.name], { beside: name }));
  const options = offered.map((each) => [each.name, nameOf(report.trials.get(each.name))]);
  const hasOwnValues = rows.some(([, , relation]) => relation === "own values");
  return [
    h(
      `section.banner.${marked == null ? "none" : "bad"}`,
      options.length > 1 && h("div.actions", select("beside", "Beside", options, name, choose)),
      h("p", taskLink(trial.group, trial.task.id)),
      h("h1", { tabindex: -1 }, capital(failing.beside.title)),
      failing.beside.evidence.map((line) => h("p", capital(line))),
      h("p.note", trial.cause),
    ),
    blameCard(trial, failing),
    reuseCard(failing),
    h(
      "section.card.paired",
      h("p.note", about, hasOwnValues && " Calls in grey differ only in each trial's own values."),
      h("div.pair.heads", heading(twin), heading(trial)),
      calls,
      both("Answer", (own, other) =>
        own.answer ? block(contrasted(own.answer, other.answer)) : h("p.empty", "No answer."),
      ),
      both("Assertions", assertionList),
      (passing.diff || failing.diff) && both("Changes to the workspace", (own) => diffBlock(own.diff)),
    ),
  ];
}
