// What a trial was graded on, and what it was given.

function assertionItem({ key, type, score, weight, detail, expected, found }) {
  const state = score == null ? "not_measured" : score === 1 ? "passed" : "missed";
  const about = [type, state === "missed" && `scored ${number(score)}`, weight !== 1 && `weight ${number(weight)}`];
  const sides = [
    ["Expected", expected, found],
    ["Found", found, expected],
  ].filter(([, text]) => text != null);
  const evidence = state !== "passed" && [
    detail && (sides.length < 2 ? block(detail) : h("p.note", detail)),
    sides.length > 0 &&
      facts(
        "dl.fields.sides",
        sides.map(([name, text, other]) => [name, block(contrasted(text, other))]),
      ),
  ];
  return h(
    `li.assertion.${state}`,
    sign(state),
    h("div", h("b", key), h("small", about.filter(Boolean).join(" · ")), evidence),
  );
}

function assertionList({ assertions, failure }) {
  const missedFirst = assertions.toSorted((one, other) => (one.score === 1) - (other.score === 1));
  if (!assertions.length && !failure) return h("p.empty", "The trial was not scored.");
  return [failure && tracebackBlock(failure.traceback), h("ul.assertions", missedFirst.map(assertionItem))];
}

function fieldList(fields, others) {
  const other = new Map(others);
  return facts(
    "dl.fields",
    fields.map(([name, text]) => [name, block(others ? contrasted(text, other.get(name)) : text)]),
  );
}

function judgementList(judgements) {
  const item = ({ name, grade, score, reply, error, decides }) =>
    h(
      "li.assertion",
      sign(error ? "errored" : !decides ? "opinion" : score === 1 ? "passed" : "failed"),
      h(
        "div",
        h("b", name),
        h("small", grade ?? "no grade", !decides && " · a model's opinion, no part of the outcome"),
        (error || reply) && block(error || reply),
      ),
    );
  return h("ul.assertions", judgements.map(item));
}

function agentsCard({ agents }) {
  const row = (each) => [
    each.agent ?? (each.system_prompt ? `system prompt ${each.system_prompt}` : "unnamed"),
    each.model ?? "not known",
    number(each.model_calls),
    number(each.total_tokens),
    dollars(each.cost_usd),
  ];
  const headings = ["Agent", "Model", "Model calls", "Tokens", "Cost"];
  return agents.length > 0 && card("Agents and models", null, table("table", headings, agents.map(row)));
}

function imagesCard({ images, images_left_out }) {
  const figure = ({ path, origin, url }) =>
    h(
      "figure",
      url && h("img", { src: url, alt: `${path}, ${origin}` }),
      h("figcaption", h("code", path), `, ${origin}`, !url && "; too large to show"),
    );
  const note = images_left_out > 0 && `The bundle has ${counted(images_left_out, "more image")}`;
  return images.length > 0 && card("Images", note, h("div.images", images.map(figure)));
}

const fieldsCard = (title, fields) => fields.length > 0 && card(title, null, fieldList(fields));

function drawnCard({ drawn }) {
  const list = h("details", h("summary", counted(drawn.length, "value")), fieldList(drawn));
  return drawn.length > 0 && card("Drawn for this trial", null, list);
}
