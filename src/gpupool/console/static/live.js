// Follows the page's own address as a stream of server-sent events.
import { showLog } from "./log.js";
import { morph } from "./morph.js";

const RETRY_MS = 2000;

export function keepLive(content, onChange) {
  const badge = document.getElementById("connection");
  let source = null;
  let retry = null;
  let isTyping = false;

  function tell(isLost, remedy = "reconnecting") {
    badge.textContent = isLost ? `Not live: ${remedy}` : "Live";
    badge.classList.toggle("is-lost", isLost);
  }

  function close() {
    clearTimeout(retry);
    source?.close();
  }

  function open() {
    close();
    // A browser has only six connections to a host, so tabs that nobody looks at hold none.
    if (document.hidden) return;
    let lines = [];
    source = new EventSource(content.dataset.address);
    source.addEventListener("page", (event) => {
      const patch = JSON.parse(event.data);
      lines = patch.flatMap((item) => (typeof item === "string" ? item : lines.slice(item[0], item[0] + item[1])));
      const wanted = document.createElement("template");
      wanted.innerHTML = lines.join("\n");
      morph(content, wanted.content);
      onChange();
      tell(false);
    });
    source.addEventListener("log", (event) => showLog(JSON.parse(event.data)));
    source.addEventListener("outdated", () => {
      close();
      if (isTyping) tell(true, "load the page again");
      else location.replace(content.dataset.address);
    });
    source.addEventListener("error", () => {
      close();
      // Leaving the page breaks the stream too, and is no loss.
      retry = setTimeout(() => (tell(true), open()), badge.classList.contains("is-lost") ? RETRY_MS : 500);
    });
  }

  content.addEventListener("input", ({ target }) => (isTyping ||= target.form?.getAttribute("method") === "post"));
  document.addEventListener("visibilitychange", open);
  addEventListener("pagehide", close);
  open();
}
