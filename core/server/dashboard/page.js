// What the dashboard's scripts share. Whatever comes from the server or the user is added to the
// page as text, never as markup.

/** @param {string} id */
export const byId = (id) => document.getElementById(id);

/**
 * Strings among the children become text.
 * @param {string} tag @param {object} properties @param {...(string|Node)} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Gives `parent` these children. Nodes that are already right stay, since drawing them again would
 * undo a selection, the focus, or a click that is half done.
 * @param {Node} parent @param {...(string|Node)} children
 */
export function draw(parent, ...children) {
  const old = [...parent.childNodes];
  children.forEach((child, index) => {
    const fresh = child instanceof Node ? child : new Text(child);
    if (index >= old.length) parent.appendChild(fresh);
    else if (old[index].cloneNode().isEqualNode(fresh.cloneNode())) draw(old[index], ...fresh.childNodes);
    else old[index].replaceWith(fresh);
  });
  for (const node of old.slice(children.length)) node.remove();
}

/** @param {number} value @param {number} max */
export const bar = (value, max) => element("progress", { value, max: Math.max(max, 1) });

/** @param {...(string|Node)} cells */
export const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

/** One entry of a `dl`. @param {string} value @param {...(string|Node)} label */
export const figure = (value, ...label) =>
  element("div", {}, element("dt", {}, ...label), element("dd", {}, value));

/** For as long as the tab is open. @param {string} key */
export const keepKey = (key) => sessionStorage.setItem("key", key.trim());

/** @returns {Record<string, string>} */
export function headers() {
  const key = sessionStorage.getItem("key");
  if (!key) return {};
  // A header takes bytes, and the server has the key in UTF-8.
  return { "x-api-key": String.fromCharCode(...new TextEncoder().encode(key)) };
}
