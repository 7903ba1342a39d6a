import { moveByArrows } from "./arrows.js";
import { helpForms } from "./forms.js";
import { keepLive } from "./live.js";
import { offerTries } from "./try.js";

helpForms();
moveByArrows();
offerTries();

const content = document.getElementById("content");
if (content) {
  // After a form's answer, reloading must not send the form again.
  if (new URL(content.dataset.address, location).pathname !== location.pathname) {
    history.replaceState(null, "", content.dataset.address);
  }
  if ("live" in content.dataset) keepLive(content, offerTries);
}
