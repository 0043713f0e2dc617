// Labelling a sample for `tooltrace calibrate`. The judge's grade is held back until a trial has its label.

const labelsKey = () => `tooltrace labels ${report.labelling.sample}`;
let areLabelsKept = true;

// A page that is served writes to the file. One that is offline keeps them in the browser until they are saved.
function restoreLabels() {
  const kept = new Map(isLive ? [] : JSON.parse(remembered(labelsKey()) ?? "[]"));
  for (const item of report.labelling.items) item.label = kept.get(item.name) ?? item.label;
}

async function giveLabel(item, label) {
  if (isLive) await fetched(`labels/${encodeURIComponent(item.name)}`, { method: "PUT", body: label });
  else restoreLabels(); // Another tab may have given some.
  item.label = label;
  const all = report.labelling.items.map((each) => [each.name, each.label]);
  if (!isLive) areLabelsKept = remember(labelsKey(), JSON.stringify(all));
}

function saveLabels() {
  const { header, lines, items, file } = report.labelling;
  const content = ["\ufeff", header, ...items.map((item, at) => lines[at][item.label])];
  h("a", { href: URL.createObjectURL(new Blob(content, { type: "text/csv" })), download: file }).click();
}

function labelProgress(at) {
  const { items, file } = report.labelling;
  const done = items.filter((item) => item.label).length;
  const stateOf = (item) => ({ pass: "good", fail: "bad" })[item.label] ?? "absent";
  const cell = (item, place) =>
    h(`a.sign.${stateOf(item)}`, {
      href: href(["label", place + 1]),
      "aria-label": `${place + 1}: ${item.label || "no label"}`,
      "aria-current": place === at && "page",
      tabindex: place === at ? 0 : -1,
    });
  const where = isLive
    ? `Each label is written to ${file}.`
    : areLabelsKept
      ? `This browser keeps your labels. Save them over ${file}.`
      : `This browser keeps nothing, so save your labels over ${file} before you leave.`;
  return card(
    `${number(done)} of ${number(items.length)} labelled`,
    null,
    h("div", { onkeydown: moveInGrid }, h("div.cells", items.map(cell))),
    h("p.note", where, " Then run ", h("code", "tooltrace calibrate"), " again."),
    !isLive && h("button", { id: "save", onclick: saveLabels }, `Save ${file}`),
  );
}

async function labelView({ name }) {
  const { items } = report.labelling;
  const firstOpen = items.findIndex((item) => !item.label);
  const at = name ? Number(name) - 1 : Math.max(0, firstOpen);
  const item = items[at];
  if (!item) return message("Not in this sample", `It has ${counted(items.length, "trial")}.`);
  if (!name) history.replaceState(null, "", href(["label", at + 1]));
  const transcript = await transcriptOf(item);
  const give = (label) => async () => {
    try {
      await giveLabel(item, label);
      await draw(currentRoute());
    } catch (error) {
      main.prepend(failureNote(error, "The label was not saved"));
    }
  };
  const choice = (label, key) =>
    h(
      "button",
      { id: label, onclick: give(label), "aria-pressed": String(item.label === label) },
      capital(label),
      h("kbd", key),
    );
  const neighbour = (id, step, text) =>
    items[at + step] && h("a.button", { id, href: href(["label", at + step + 1]) }, text);
  const judged = transcript.judge_passed ? "pass" : "fail";
  const reveal = item.label && [
    h("p", badge(judged === item.label ? "passed" : "suspect", `The judge said ${judged}`)),
    judgementList(transcript.judgements),
  ];
  const question = ([criterion, text]) => h("div.question", h("h2", criterion), text && block(text));
  return h(
    "div.columns",
    h(
      "div.stack",
      h(
        "section.banner.none",
        h("div.actions", neighbour("previous", -1, "← Previous"), neighbour("next", 1, "Next →")),
        h("p.note", `${number(at + 1)} of ${number(items.length)} · ${transcript.task_id}`),
        h("h1", { tabindex: -1 }, `Does it meet ${transcript.questions.length > 1 ? "every" : "the"} criterion?`),
        transcript.questions.map(question),
        h(
          "div.choices",
          choice("pass", "p"),
          choice("fail", "f"),
          item.label && h("button", { id: "unlabel", onclick: give("") }, "Clear", h("kbd", "u")),
        ),
        h(
          "div.reveal",
          { role: "status" },
          reveal || h("p.note", "The judge's grade shows once you have given yours."),
        ),
      ),
      timelineCard(transcript, {}),
      imagesCard(transcript),
      transcript.diff && card("Changes to the workspace", null, diffBlock(transcript.diff)),
    ),
    h("div.stack", labelProgress(at), fieldsCard("Case", transcript.case)),
  );
}
