// The box that tries an endpoint. The answer is a status on one line, then the body, and stays text.
import { markField } from "./forms.js";

const wired = new WeakSet();

// Also called after each live update, which may bring the box.
export function offerTries() {
  const form = document.getElementById("try");
  if (!form || wired.has(form)) return;
  wired.add(form);
  const message = document.getElementById("field-message");
  let running = null;

  let written = "";

  function writeBody() {
    if (form.elements.body.value && form.elements.body.value !== written) return;
    const messages = [{ role: "user", content: message.value || message.placeholder }];
    written = form.elements.body.value = JSON.stringify({ model: form.dataset.model, messages, max_tokens: 256, stream: true }, null, 1);
  }

  document.getElementById("chat-field").hidden = false;
  document.getElementById("request").open = false;
  message.addEventListener("input", writeBody);
  writeBody();
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    running?.abort();
    running = new AbortController();
    try {
      await send(form, running.signal);
    } catch (error) {
      if (error.name !== "AbortError") tell("The control plane did not answer.");
    }
  });
}

function tell(words) {
  document.getElementById("try-status").textContent = words;
}

async function send(form, signal) {
  const output = document.getElementById("try-answer");
  const began = performance.now();
  const seconds = () => `${((performance.now() - began) / 1000).toFixed(2)} s`;
  markField(form.elements.path, "");
  output.hidden = true;
  tell("Waiting for the endpoint…");
  const body = new URLSearchParams(new FormData(form));
  const response = await fetch(form.getAttribute("action"), { method: "POST", body, signal });
  if (!response.ok) return refused(form, response);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  let first = null;
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    text += piece.value;
    const answer = text.slice(text.indexOf("\n") + 1);
    if (!answer) continue;
    first ??= seconds();
    output.hidden = false;
    output.textContent = readable(answer);
  }
  tell(`Status ${parseInt(text, 10)}, after ${seconds()}${first ? `; first bytes after ${first}` : ""}`);
}

async function refused(form, response) {
  const isText = response.headers.get("content-type")?.startsWith("text/plain");
  const [field, problem] = isText ? (await response.text()).split("\n") : [];
  tell(field ? "" : (problem ?? `The console refused it, with status ${response.status}. Reload the page.`));
  if (field) markField(form.elements[field], problem);
}

// A completion's words, or else the answer as it came.
function readable(answer) {
  const events = [...answer.matchAll(/^data: ?(.*)$/gm)].map((found) => parsed(found[1]));
  const whole = events.length ? null : parsed(answer);
  const words = (whole ? [whole] : events)
    .map((one) => one?.choices?.[0])
    .map((choice) => choice?.delta?.content ?? choice?.message?.content ?? choice?.text ?? "")
    .join("");
  const trouble = events.find((one) => one?.error) ?? answer.match(/\n\[gpupool: .*\]$/)?.[0];
  if (!words) return whole ? JSON.stringify(whole, null, 2) : answer;
  return words + (trouble?.error ? `\n${JSON.stringify(trouble)}` : (trouble ?? ""));
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
