// How numbers and tokens are written.

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value */
export const fixed = (value, digits = 2) => value.toFixed(digits).replace("-", "−");

/** @param {number} value */
export const signed = (value, digits = 2) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(digits);

/**
 * The decimals that show two digits of a small number, from 2 to 7.
 * @param {number} size
 */
export const decimals = (size) => Math.min(Math.max(1 - Math.floor(Math.log10(size)), 2), 7);

/** @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${fixed(100 * share, 1)}%`;
}

/**
 * A probability that is to be compared with others, however small they are.
 * @param {number} share
 */
export function chance(share) {
  if (share >= 0.1) return percent(share);
  if (share >= 1e-5) return `${(100 * share).toPrecision(3)}%`;
  if (share < 1e-14) return "under 1 in 100 trillion";
  const rounded = { notation: "compact", compactDisplay: "long", maximumSignificantDigits: 3 };
  return `1 in ${(1 / share).toLocaleString("en", /** @type {Intl.NumberFormatOptions} */ (rounded))}`;
}

/**
 * What follows a slot's name to say which expert has it, if any does.
 * @param {number} [expert]
 */
export const inExpert = (expert) => (expert === undefined ? "" : ` (expert ${expert})`);

/** @param {string} char */
const escaped = (char) => `\\u${char.codePointAt(0)?.toString(16).padStart(4, "0")}`;

/**
 * Text with what a browser would hide or obey spelled out, and newlines and tabs marked.
 * @param {string} text
 */
export function visible(text) {
  return text
    .replaceAll("\n", "↵")
    .replaceAll("\t", "⇥")
    .replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escaped);
}

/**
 * A token on its own, where its spaces have to show too.
 * @param {string} token
 */
export const spelled = (token) =>
  visible(token)
    .replaceAll(" ", "␣")
    .replace(/[\p{Z}\p{Cf}]/gu, escaped) || "∅";

/**
 * Words in a row, as the server's labels have them: what is not letters and digits is in quotes.
 * @param {string[]} words
 */
export const listed = (words) =>
  words.map((word) => (/^[\p{L}\p{N}]+$/u.test(word) ? word : `"${spelled(word)}"`)).join(", ");

/**
 * Running text, which keeps its line breaks.
 * @param {string} text
 */
export const flowing = (text) => text.split("\n").map(visible).join("\n");

/**
 * The text meant by what was typed in a one-line field: the marks above and the command line's escapes are understood.
 * @param {string} typed
 */
export function unescaped(typed) {
  /** @type {Record<string, string>} */
  const meanings = { "↵": "\n", "⇥": "\t", "␣": " ", "\\n": "\n", "\\t": "\t", "\\\\": "\\" };
  return typed.replace(/[↵⇥␣]|\\[nt\\]/g, (mark) => meanings[mark]);
}
