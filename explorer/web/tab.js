// What a tab keeps across a reload but has no place in a link: a message being typed, or a lesson under way.

/**
 * A text that is kept under a name. Another server on the same port has another token, and so other texts.
 * @param {string} name
 */
export function keptInTab(name) {
  const key = `${name} ${location.search}`;
  return {
    get: () => sessionStorage.getItem(key) ?? "",
    set: (/** @type {string} */ text) => sessionStorage.setItem(key, text),
  };
}
