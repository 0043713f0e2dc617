// Showing text so that what differs in it can be seen.

const ODD_SPACE = /\r|[\p{Zs}--[ ]]|[ \t]+(?=\r?$)/gmv;

// With line ends, unusual spaces and trailing ones spelt out too. For text that is set beside another.
function exact(text) {
  return text.replace(ODD_SPACE, (found) =>
    /^[ \t]/.test(found) ? found.replaceAll(" ", "·").replaceAll("\t", "\\t") : found === "\r" ? "\\r" : spelt(found),
  );
}

// `text`, with the stretch in which it differs from `other` marked.
function contrasted(text, other) {
  if (other == null || other === text) return text;
  const looksAlike = text.replace(/\s+/g, "") === other.replace(/\s+/g, "");
  const [own, others] = [text, other].map((each) => (looksAlike ? exact(each) : each).match(/\\r|\w+|\W/gu) ?? []);
  const most = Math.min(own.length, others.length);
  let start = 0,
    end = 0;
  while (start < most && own[start] === others[start]) start++;
  while (end < most - start && own.at(-1 - end) === others.at(-1 - end)) end++;
  const stretch = (from, to) => own.slice(from, to).join("");
  if (Math.max(own.length, others.length) > Math.max(4, 3 * (start + end))) return stretch(0); // Too unlike for a mark to help.
  const differing = stretch(start, own.length - end);
  return [stretch(0, start), differing && h("mark", differing), stretch(own.length - end)];
}

// Long text scrolls, so the keyboard must reach it.
const block = (...text) => h("pre", { tabindex: 0 }, text);

// Each line is its kind and its content.
const linedBlock = (lines) =>
  h(
    "pre.diff",
    { tabindex: 0 },
    lines.map(([kind, content]) => h(`span.${kind}`, content, "\n")),
  );

// A hunk says how many lines it has, so a removed "-- x" is not taken for the heading of a file.
function diffBlock(diff) {
  if (!diff) return h("p.empty", diff == null ? "Not recorded." : "No file changed.");
  const lines = diff.replace(/\n$/, "").split("\n");
  let [removed, added, headingEnds] = [0, 0, -1];
  const shown = (line, at) => {
    const isInHunk = removed > 0 || added > 0;
    if (!isInHunk && line.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ")) headingEnds = at + 1;
    if (at <= headingEnds) return ["file", line];
    const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(line);
    if (hunk) [removed, added] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    if (/^[- ]/.test(line)) removed--;
    if (/^[+ ]/.test(line)) added--;
    const kind = { "+": "added", "-": "removed" }[line[0]];
    return kind ? [kind, exact(line)] : [hunk ? "hunk" : "same", line.replace(/\r$/, "")];
  };
  return linedBlock(lines.map(shown));
}

// Two versions of one text, as a diff. Either may be absent.
function changeBlock(before, after) {
  const line = (kind, sign, text, other) => [kind, [sign, text == null ? h("i", "nothing") : contrasted(text, other)]];
  return linedBlock([line("removed", "- ", before, after), line("added", "+ ", after, before)]);
}

// pytest marks the line that failed with ">", and its explanation with "E".
function tracebackBlock(text) {
  const kindOf = (line) => (/^E(\s|$)/.test(line) ? "explained" : line.startsWith(">") ? "removed" : "same");
  return linedBlock(text.split("\n").map((line) => [kindOf(line), line]));
}

function copyable(text) {
  const shown = block(text);
  const copy = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(printable(text));
      target.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(shown);
      target.textContent = "Selected: now copy";
    }
  };
  return h("div.copyable", shown, h("button", { onclick: copy, "aria-live": "polite" }, "Copy"));
}
