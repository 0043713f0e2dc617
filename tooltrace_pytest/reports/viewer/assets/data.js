// The report's data: packed into this page, or asked of the server that served it.

const isLive = !document.getElementById("index");
const PATIENCE_MS = 30000;
let report = null;
let indexVersion = null;

// This script starts before the transcripts, which follow it, have been read.
const pageIsWhole = new Promise((resolve) =>
  document.readyState === "loading" ? addEventListener("DOMContentLoaded", resolve) : resolve(),
);

async function unpacked(id) {
  const text = document.getElementById(id)?.textContent;
  if (!text) throw new Error("This file has been cut short.");
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// `state` is what the header's badge says of it.
class FetchError extends Error {
  constructor(state, text) {
    super(text);
    this.state = state;
  }
}

async function fetched(path, options = {}) {
  let response;
  try {
    response = await fetch(path, { credentials: "same-origin", cache: "no-cache", redirect: "manual", ...options });
  } catch {
    throw new FetchError("not connected", "The server does not answer.");
  }
  if (response.ok) return response;
  // A proxy in front of the server redirects to its own sign-in.
  if (response.status === 401 || response.type === "opaqueredirect")
    throw new FetchError("signed out", "Your sign-in has ended.");
  const gone = path === "index.json" ? "This sweep is gone" : "This trial, or its whole sweep, is gone";
  if (response.status === 404) throw new FetchError("gone", `${gone}: it may have been deleted.`);
  const isPlain = response.headers.get("Content-Type")?.startsWith("text/plain");
  const reason = isPlain ? ` ${(await response.text()).slice(0, 300)}` : "";
  throw new FetchError("not updating", `The server answered ${response.status}.${reason}`);
}

async function jsonOf(response) {
  try {
    return await response.json();
  } catch {
    throw new FetchError("not updating", "The server's answer could not be read.");
  }
}

// Returns whether anything changed.
async function loadReport() {
  if (!isLive) {
    report = linked(await unpacked("index"));
    return true;
  }
  const response = await fetched("index.json", report ? { signal: AbortSignal.timeout(PATIENCE_MS) } : {});
  const version = response.headers.get("ETag");
  if (version && version === indexVersion) return false;
  report = linked(await jsonOf(response));
  indexVersion = version;
  return true;
}

function linked(index) {
  if (index.labelling) return index;
  index.trials = new Map();
  for (const group of index.groups) {
    group.tasks = new Map(group.tasks.map((task) => [task.id, task]));
    for (const task of group.tasks.values()) {
      const trialOf = (isConfirmation) => (row) => {
        const trial = { group, task, isConfirmation };
        index.columns.forEach((column, at) => (trial[column] = row[at]));
        index.trials.set(trial.name, trial);
        return trial;
      };
      task.trials = task.trials.map(trialOf(false));
      task.confirmations = task.confirmations.map(trialOf(true));
    }
    group.trials = [...group.tasks.values()].flatMap((task) => task.trials);
    group.confirmations = [...group.tasks.values()].flatMap((task) => task.confirmations);
  }
  for (const comparison of index.comparisons) {
    comparison.baseline = groupWith(comparison.baseline, index);
    comparison.current = groupWith(comparison.current, index);
  }
  return index;
}

const groupWith = (key, index = report) => index.groups.find((group) => group.key === key);
const hasTranscript = (trial) => Boolean(trial && (isLive || trial.embedded));

async function transcriptOf({ name }) {
  await pageIsWhole;
  const path = `trials/${encodeURIComponent(name)}.json`;
  const transcript = await (isLive ? jsonOf(await fetched(path)) : unpacked(`trial:${name}`));
  if (transcript.problem) throw new Error(`${name} is damaged: ${transcript.problem}`);
  return transcript;
}

// The comparison that the sweep was judged by. Those made for this report are on their own page.
const comparisonOf = (group) =>
  report.comparisons.find(({ current, source }) => current === group && (source === "gate" || source === "baseline"));
const trialHref = (trial, query) => href(["trial", trial.name], query);
const trialsHref = (group, query) => href(["trials"], { ...query, group: group.key });
const exampleOf = (trials) => trials.find(hasTranscript) ?? trials[0];
const kindOf = (trial) => trial.kind ?? trial.cause;

function pairLink(trial, selector = "a") {
  const isPass = (each) => each.outcome === "passed" && hasTranscript(each);
  const hasPass = (task) => task.task_id === trial.task.task_id && [...task.trials, ...task.confirmations].some(isPass);
  const possible =
    trial.outcome === "failed" &&
    hasTranscript(trial) &&
    report.groups.some(({ tasks }) => [...tasks.values()].some(hasPass));
  return possible && h(selector, { href: href(["pair", trial.name]) }, "Beside a pass");
}

// Items by their key, the largest heap first.
function heaps(items, keyOf) {
  return [...Map.groupBy(items, keyOf)].sort(([, one], [, other]) => other.length - one.length);
}

// A browser may refuse storage, as to a sandboxed page.
function remembered(key) {
  try {
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

function remember(key, value) {
  try {
    localStorage.setItem(key, value);
    return true;
  } catch {
    return false;
  }
}
