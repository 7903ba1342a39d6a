// Shows a log as it grows. It only ever becomes text nodes.

const MOST_CHARACTERS = 400_000;
const ESCAPES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)?)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069]/g;
const CUT = "This is the end of the log, from the latest runs and at most eight nodes of each. The download has all that is kept.";

let source = null;
let unfinished = null;
let hasDropped = false;

export function showLog({ chunks = [], startsOver, isCut, problem }) {
  const log = document.getElementById("log");
  if (!log) return;
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  if (startsOver) {
    log.replaceChildren();
    source = unfinished = null;
    hasDropped = false;
  }
  for (const chunk of chunks) append(log, chunk);
  if (chunks.length) trim(log);
  const note = document.getElementById("log-note");
  note.textContent = problem ? `The log cannot be read just now: ${problem}` : isCut || hasDropped ? CUT : "";
  note.hidden = !note.textContent;
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

function append(log, { attempt, node, text }) {
  const name = `run ${attempt} on ${node}`;
  if (name !== source) {
    const heading = document.createElement("b");
    heading.textContent = `${unfinished?.raw ? "\n" : ""}── ${name}\n`;
    log.append(heading);
    source = name;
    unfinished = null;
  }
  unfinished?.node.remove();
  const lines = ((unfinished?.raw ?? "") + text).split("\n");
  const raw = lines.pop().replace(/^.*\r(?=[^\r])/s, "");
  unfinished = { raw: raw.slice(-MOST_CHARACTERS), node: new Text(shown(raw)) };
  if (lines.length) log.append(lines.map((line) => `${shown(line)}\n`).join(""));
  log.append(unfinished.node);
}

// A progress bar redraws its line after a carriage return.
function shown(line) {
  return (line.replace(ESCAPES, "").split("\r").findLast(Boolean) ?? "").slice(-MOST_CHARACTERS);
}

function trim(log) {
  let excess = log.textContent.length - MOST_CHARACTERS;
  while (excess > 0 && log.childNodes.length > 2) {
    excess -= log.firstChild.textContent.length;
    log.firstChild.remove();
    hasDropped = true;
  }
}
