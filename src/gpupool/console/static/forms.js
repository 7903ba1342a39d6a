// What forms do besides being sent. All of them work without it.

export function helpForms() {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    const asks = event.submitter?.dataset ?? {};
    const question = asks.confirm ?? (form.elements.when?.value !== "when-idle" && asks.confirmEviction);
    if ((question && !confirm(question)) || !fitsLimit(form)) event.preventDefault();
  });
  // So that a filter's address holds only what was chosen.
  document.addEventListener("formdata", ({ target, formData }) => {
    if (target.getAttribute("method")) return;
    for (const [name, value] of [...formData]) if (!value.trim()) formData.delete(name);
  });
  // Dates go before a period.
  document.addEventListener("change", ({ target }) => {
    if (target.name === "month" && target.value) target.form.elements.from.value = target.form.elements.to.value = "";
  });
  document.addEventListener("click", ({ target }) => {
    if (target.dataset?.copy) copy(target);
  });
  addEventListener("hashchange", followLink);
  followLink();
}

// The server would refuse it unread, and a browser then shows only a broken connection.
function fitsLimit(form) {
  const inputs = [...form.querySelectorAll("input[type=file]")];
  const bytes = inputs.flatMap((input) => [...input.files]).reduce((sum, file) => sum + file.size, 0);
  if (!inputs.length || bytes < Number(form.dataset.mostBytes) - 65536) return true;
  markField(inputs[0], `These come to ${Math.ceil(bytes / 2 ** 20)} MiB. ${form.dataset.limits} are taken: gzip them first.`);
  return false;
}

export function markField(input, problem) {
  const id = `problem-${input.name}`;
  document.getElementById(id)?.remove();
  input.removeAttribute("aria-invalid");
  if (!problem) return;
  input.after(Object.assign(document.createElement("p"), { id, className: "problem", role: "alert", textContent: problem }));
  input.setAttribute("aria-invalid", "true");
  input.setAttribute("aria-describedby", id);
  input.closest("details")?.setAttribute("open", "");
  input.focus();
}

async function copy(button) {
  const text = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
}

// `gpupool console` puts its secret in the fragment, which is never sent and is taken out of the history.
function followLink() {
  const form = document.getElementById("sign-in");
  if (!form || !location.hash.startsWith("#gpupool_link_")) return;
  form.elements.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  // Someone else's link must not replace a session unasked.
  if ("followsLinks" in form.dataset) form.requestSubmit();
}
