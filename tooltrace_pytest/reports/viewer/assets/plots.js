// Plots of figures that Python worked out. Nothing is estimated here.

const PLOT = { width: 360, height: 190, left: 42, right: 348, top: 12, bottom: 160 };
const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from || 1)) * (end - start);

function frame(description, ticks, y, ...marks) {
  const rules = ticks.map(([value, label]) => [
    svg("line.rule", { x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
    svg("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, label),
  ]);
  return svg(
    "svg.plot",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": description },
    rules,
    marks,
  );
}

const underAxis = (x, label, anchor = "middle") =>
  svg("text", { x, y: PLOT.bottom + 18, "text-anchor": anchor }, label);
const legend = (keys) =>
  h(
    "p.legend",
    keys.map(([kind, name]) => h("span", h(`i.${kind}`), name)),
  );
const estimable = (byK) =>
  Object.entries(byK)
    .filter(([, value]) => value != null)
    .map(([k, value]) => [Number(k), value]);

// Each curve is its class, its name, and its estimates by k.
function curvePlot(curves) {
  const drawn = curves
    .map(([kind, name, byK]) => ({ kind, name, points: estimable(byK) }))
    .filter((each) => each.points.length);
  const ks = [...new Set(drawn.flatMap(({ points }) => points.map(([k]) => k)))].sort((one, other) => one - other);
  if (ks.length < 2) return h("p.empty", "Not measured: it takes two measured trials of every task.");
  const stretch = ks.at(-1) > 12 ? Math.log : Number;
  const across = scale(stretch(1), stretch(ks.at(-1)), PLOT.left + 8, PLOT.right - 8);
  const x = (k) => across(stretch(k));
  const y = scale(0, 1, PLOT.bottom, PLOT.top);
  const lines = drawn.map(({ kind, name, points }) =>
    svg(
      `g.curve.${kind}`,
      svg("polyline", { points: points.map(([k, value]) => `${x(k)},${y(value)}`).join(" ") }),
      points.map(([k, value]) =>
        svg("circle", { cx: x(k), cy: y(value), r: 3 }, svg("title", `${name}, k = ${k}: ${percent(value)}`)),
      ),
    ),
  );
  const labels = ks
    .filter((k) => stretch === Number || /^[125]0*$/.test(k))
    .map((k) => underAxis(x(k), k > 1 ? k : "k = 1"));
  const description = drawn.map(
    ({ name, points }) => `${name}: ${percent(points.at(-1)[1])} at k = ${points.at(-1)[0]}`,
  );
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((value) => [value, percent(value)]);
  return [frame(description.join("; "), ticks, y, lines, labels), legend(drawn.map(({ kind, name }) => [kind, name]))];
}

function histogramPlot(histogram, format) {
  if (!histogram) return h("p.empty", "Not measured.");
  const { edges } = histogram;
  const layers = Object.entries(histogram.counts).filter(([, counts]) => counts.some(Boolean));
  const heightOf = (stacked, at) => stacked.reduce((sum, [, counts]) => sum + counts[at], 0);
  const places = [...edges.keys()].slice(0, -1);
  const tallest = 2 * Math.ceil(Math.max(...places.map((at) => heightOf(layers, at))) / 2);
  const x = scale(0, places.length, PLOT.left + 2, PLOT.right);
  const y = scale(0, tallest, PLOT.bottom, PLOT.top);
  const bar = (kind, at, from, count) =>
    count > 0 && svg(`rect.${kind}`, { x: x(at), width: x(1) - x(0) - 2, y: y(from + count), height: y(0) - y(count) });
  const bars = places.map((at) => {
    const title = `${format(edges[at])} to ${format(edges[at + 1])}: ${layers.map(([kind, counts]) => `${number(counts[at])} ${kind}`).join(", ")}`;
    return svg(
      "g",
      svg("title", title),
      layers.map(([kind, counts], level) => bar(kind, at, heightOf(layers.slice(0, level), at), counts[at])),
    );
  });
  const half = places.length / 2;
  const labels = [
    [0, "start"],
    [half, "middle"],
    [2 * half, "end"],
  ].map(([at, anchor]) => underAxis(x(at), format(edges[at]), anchor));
  const ticks = [0, tallest / 2, tallest].map((count) => [count, number(count)]);
  const description = `Trials from ${format(edges[0])} to ${format(edges.at(-1))}`;
  return [frame(description, ticks, y, bars, labels), legend(layers.map(([kind]) => [kind, kind]))];
}

// Rates with their intervals, against a figure that starts at 0.
function scatterPlot(points, format) {
  if (!points.length) return h("p.empty", "Not measured: no cell reports its cost or its tokens.");
  const top = Math.max(...points.map((point) => point.x));
  const x = scale(0, top * 1.08, PLOT.left + 2, PLOT.right);
  const y = scale(0, 1, PLOT.bottom, PLOT.top);
  const told = (point) => `${point.name}: ${percent(point.rate)} for ${format(point.x)}`;
  const marks = points.map((point) =>
    svg(
      "g.point",
      svg("title", told(point)),
      svg("line", { x1: x(point.x), x2: x(point.x), y1: y(point.ci_low), y2: y(point.ci_high) }),
      svg("circle", { cx: x(point.x), cy: y(point.rate), r: 7 }),
      svg("text", { x: x(point.x), y: y(point.rate) + 3, "text-anchor": "middle" }, point.mark),
    ),
  );
  const labels = [underAxis(x(0), format(0), "start"), top > 0 && underAxis(x(top), format(top))];
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((value) => [value, percent(value)]);
  return frame(points.map(told).join("; "), ticks, y, marks, labels);
}

const stretchOf = (selector, from, to) => h(selector, { style: { left: share(from), width: share(to - from) } });

// A rate as a dot on its 95% interval, from 0% to 100%.
function intervalBar({ rate, ci_low, ci_high }) {
  if (rate == null) return null;
  const label = `95% interval: ${percent(ci_low)} to ${percent(ci_high)}`;
  return h(
    "span.interval",
    { role: "img", "aria-label": label, title: label },
    stretchOf("i.range", ci_low, ci_high),
    stretchOf("i.dot", rate, rate),
  );
}

// A change and its interval, in minimum effects, with worse to the left.
function changeBar({ gains, verdict }, reach) {
  if (!gains) return null;
  const x = scale(-reach, reach, 0, 1);
  const [low, gain, high] = gains.map((value) => Math.min(Math.max(x(value), 0), 1));
  return h(
    `span.interval.change.${toneOf(verdict)}`,
    { "aria-hidden": "true" },
    stretchOf("i.margin", x(-1), x(1)),
    stretchOf("i.zero", x(0), x(0)),
    stretchOf("i.range", low, high),
    stretchOf("i.dot", gain, gain),
  );
}
