// One trial: its timeline, among the evidence for its grade.

const stepBadges = (step) => [
  step.status && step.status !== "ok" && badge(step.status),
  step.labels.map((label) => badge(label)),
];

function stepItem(step, span, isOpen) {
  const from = Math.min((step.start_ms ?? 0) / span, 1);
  const bar = step.start_ms != null && stretchOf("i", from, Math.min(from + (step.duration_ms ?? 0) / span, 1));
  const summary = h(
    "summary",
    h(
      "span.what",
      step.call && h("span.call-number", step.call),
      h("b", step.title),
      stepBadges(step),
      h("span.gist", step.gist, step.error && h("span.worse", ` → ${step.error}`)),
    ),
    h("span.lane", { title: `starts at ${duration(step.start_ms)}` }, bar),
    h("span.took", step.duration_ms != null && duration(step.duration_ms)),
  );
  // A long trial has thousands of steps, so each is filled in when it opens.
  const fill = () => details.children.length === 1 && details.append(fieldList([...step.arguments, ...step.fields]));
  const details = h("details", { open: isOpen, ontoggle: fill }, summary);
  if (isOpen) fill();
  const id = step.call && `call-${step.call}`;
  return h(
    `li.step.${step.kind}.${toneOf(step.status)}`,
    { id, style: { "--depth": Math.min(step.depth, 6) } },
    details,
  );
}

function timelineCard({ steps }, query) {
  const span = steps.reduce((end, step) => Math.max(end, (step.start_ms ?? 0) + (step.duration_ms ?? 0)), 0);
  const firstFault = steps.find((step) => toneOf(step.status) === "bad");
  const isOpen = (step) => (query.call ? String(step.call) === query.call : step === firstFault);
  const items = steps.map((step) => stepItem(step, span || 1, isOpen(step)));
  const narrow = ({ target }) => {
    const holds = (step) =>
      printable([step.title, step.status, step.labels, step.arguments, step.fields].flat(2).join("\n"))
        .toLowerCase()
        .includes(target.value.toLowerCase());
    steps.forEach((step, at) => (items[at].hidden = !holds(step)));
  };
  const toggleAll = ({ target }) => {
    const open = target.textContent === "Open all";
    items.forEach((item) => (item.firstChild.open = open));
    target.textContent = open ? "Close all" : "Open all";
  };
  const tools = h(
    "div.filters",
    h(
      "label.field.wide",
      h("input", {
        id: "search",
        type: "search",
        "aria-label": "Find in this transcript",
        placeholder: "Find in this transcript",
        oninput: narrow,
      }),
    ),
    h("button", { onclick: toggleAll }, "Open all"),
  );
  return card(
    "Timeline",
    `${counted(steps.filter((step) => step.call).length, "call")}${span ? ` in ${duration(span)}` : ", not timed"}`,
    tools,
    h("ol.timeline", items),
  );
}

function reuseCard({ reuse }) {
  return (
    reuse &&
    card(
      "Against its recording",
      null,
      reuse.lines.map((line) => h("p", capital(line))),
      reuse.divergence && changeBlock(reuse.divergence.recorded, reuse.divergence.now),
    )
  );
}

function blameCard(trial, { blame }) {
  if (!blame) return null;
  const link = blame.call && h("p", h("a", { href: trialHref(trial, { call: blame.call }) }, "Open that step"));
  return card("What blame found", "By running the trial again from its steps", block(blame.findings.join("\n")), link);
}

function factsCard(trial, transcript) {
  const known = [
    ["Score", number(trial.score)],
    ["Steps", number(trial.steps)],
    ["Time", duration(trial.wall_ms)],
    ["Tokens", number(trial.total_tokens)],
    ["Cost", dollars(trial.cost_usd)],
    ...(transcript?.scores ?? []),
    ["Agent", trial.group.agent],
    trial.group.sweep_id && ["Sweep", trial.group.sweep_id],
  ];
  return card(
    "Facts",
    null,
    facts("dl.facts", [...known, ...(transcript?.facts ?? []), ["Bundle", h("code", `${trial.name}.tooltrace`)]]),
  );
}

// From a list that was filtered, the neighbours are that list's.
function trialHeader(trial, query) {
  const { group, task, isConfirmation } = trial;
  const filters = filtersIn(query);
  const listed = Object.keys(filters).length > 0 ? matching(group, filters) : [];
  const isListed = listed.includes(trial);
  const failures = (isConfirmation ? group.confirmations : group.trials).filter((each) => each === trial || each.cause);
  const series = isListed ? listed : failures;
  const neighbour = (id, step, text) => {
    const other = series[series.indexOf(trial) + step];
    return other && h("a.button", { id, href: trialHref(other, isListed ? filters : {}) }, text);
  };
  const siblings = h("div", { onkeydown: moveInGrid }, cells(task, group), confirmationCells(task, group));
  siblings.querySelector(`[href="${CSS.escape(trialHref(trial))}"]`)?.setAttribute("aria-current", "page");
  return h(
    `section.banner.${toneOf(trial.outcome)}`,
    h(
      "div.actions",
      pairLink(trial, "a.button.primary"),
      neighbour("previous", -1, "← Previous"),
      neighbour("next", 1, isListed ? "Next in the list →" : "Next failure →"),
    ),
    h("p", badge(trial.outcome, capital(trial.outcome)), trial.reason && h("span", trial.reason)),
    h("h1", { tabindex: -1 }, task.id, h("span.note", ` trial ${trial.number}`)),
    trial.cause && h("p.reason", trial.cause),
    isConfirmation && h("p.note", "The gate added this trial to confirm a fall. It counts in no rate."),
    group.overall.scripted && h("p", h("b", "A script ran: no model was measured.")),
    siblings,
  );
}

function notEmbeddedCard(trial) {
  const others = h(
    "a",
    { href: trialsHref(trial.group, { task: trial.task.id, embedded: "yes" }) },
    "This task's embedded transcripts",
  );
  const advice = h(
    "p",
    "To keep the file small, it holds only some. ",
    h("code", "tooltrace serve"),
    " shows them all. ",
    others,
  );
  return card("This transcript is not embedded", null, trial.cause && h("p", h("b", trial.cause)), advice);
}

async function trialView({ trial, query }) {
  const transcript = hasTranscript(trial) ? await transcriptOf(trial) : null;
  const columns = (wide, narrow) =>
    h("div.columns", h("div.stack", wide), h("div.stack", narrow, factsCard(trial, transcript)));
  if (!transcript) return [trialHeader(trial, query), columns(notEmbeddedCard(trial))];
  const { fault, ending, failure, judgements, printed, diff, rerun, is_test } = transcript;
  const wide = [
    fault && card("What broke", null, block(fault)),
    ending && card("How it ended", null, block(ending)),
    card(failure ? "What pytest said" : "Assertions", failure?.place, assertionList(transcript)),
    judgements.length > 0 && card("What the judge said", null, judgementList(judgements)),
    rerun && card("Run it again", null, copyable(rerun)),
    blameCard(trial, transcript),
    reuseCard(transcript),
    timelineCard(transcript, query),
    agentsCard(transcript),
    fieldsCard("Prints and logs", printed),
    imagesCard(transcript),
    (diff || !is_test) && card("Changes to the workspace", null, diffBlock(diff)),
  ];
  const narrow = [fieldsCard("Case", transcript.case), drawnCard(transcript)];
  return [trialHeader(trial, query), columns(wide, narrow)];
}
