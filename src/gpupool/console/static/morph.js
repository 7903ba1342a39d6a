// Makes an element's children like those of a new version, in place, so that focus, selection and scrolling stay.

const LEFT_ALONE = "form[id], [data-keep]";

export function morph(element, wanted) {
  const wantedIds = new Set([...wanted.children].map((child) => child.id));
  for (const child of [...element.children]) {
    if (child.id && !wantedIds.has(child.id)) child.remove();
  }
  const byId = new Map([...element.children].filter((child) => child.id).map((child) => [child.id, child]));
  let next = element.firstChild;
  for (const model of [...wanted.childNodes]) {
    const match = model.id ? byId.get(model.id) : next && !next.id && next;
    if (!match || match.nodeName !== model.nodeName) {
      element.insertBefore(model, next);
      continue;
    }
    // What stands in the way goes, rather than the match being moved, which would cost it its focus.
    while (next && next !== match && !next.id) next = removed(next);
    if (next === match) next = next.nextSibling;
    else element.insertBefore(match, next);
    update(match, model);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function update(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = model.nodeValue;
  } else if (!node.matches(LEFT_ALONE)) {
    for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
      const value = model.getAttribute(name);
      if (name === "open" || value === node.getAttribute(name)) continue;
      if (value === null) node.removeAttribute(name);
      else node.setAttribute(name, value);
    }
    morph(node, model);
  }
}
