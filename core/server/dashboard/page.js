// What the dashboard's scripts share.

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

/** For as long as the tab is open. @param {string} key */
export const keepKey = (key) => sessionStorage.setItem("key", key.trim());

/** @returns {Record<string, string>} */
export function headers() {
  const key = sessionStorage.getItem("key");
  if (!key) return {};
  // A header takes bytes, and the server has the key in UTF-8.
  return { "x-api-key": String.fromCharCode(...new TextEncoder().encode(key)) };
}
