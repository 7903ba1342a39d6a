// It runs before the first paint, so that a page never flashes in the other theme.
(() => {
  const THEMES = ["system", "light", "dark"];
  let theme = "system";
  try {
    theme = localStorage.getItem("theme") ?? theme;
  } catch {
    // Storage is off, so the choice lasts for this page.
  }
  document.documentElement.dataset.theme = theme;

  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    if (!button) return;
    button.hidden = false;
    button.textContent = `Theme: ${theme}`;
    button.addEventListener("click", () => {
      theme = document.documentElement.dataset.theme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
      button.textContent = `Theme: ${theme}`;
      localStorage.setItem("theme", theme);
    });
  });
})();
