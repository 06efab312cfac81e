// Numbers as people read them.

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)}\xa0${unit}`;
}

/** @param {number} ms */
export const duration = (ms) => (ms < 999.5 ? `${ms.toFixed(0)} ms` : `${(ms / 1000).toFixed(1)} s`);

/** A rate of 0 is one that could not be measured. @param {number} perSecond */
export function rate(perSecond) {
  if (!perSecond) return "–";
  return perSecond < 99.95 ? perSecond.toFixed(1) : count(Math.round(perSecond));
}
