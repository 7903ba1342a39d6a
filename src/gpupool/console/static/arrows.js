// Arrow keys move among the nodes of the map.

export function moveByArrows() {
  document.addEventListener("keydown", (event) => {
    const from = event.target;
    if (!from.parentElement?.matches("[data-arrows]") || event.altKey || event.ctrlKey || event.metaKey) return;
    const all = [...from.parentElement.children];
    const perRow = all.filter((node) => node.offsetTop === all[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -perRow, ArrowDown: perRow }[event.key];
    const to = { Home: all[0], End: all.at(-1) }[event.key] ?? all[all.indexOf(from) + step];
    if (!to) return;
    event.preventDefault();
    to.focus();
  });
}
