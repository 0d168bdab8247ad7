// Numbers and times as text.

export const count = (n) => n.toLocaleString("en");

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const words = (name) => name.replaceAll("_", " ");

const units = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000]];

// span takes the largest unit that gives 2 or more, since "1h" could hide 59 minutes.
export function span(ms) {
  const [unit, size] = units.find(([, size]) => ms >= 2 * size) ?? (ms >= 1000 ? units.at(-1) : ["ms", 1]);
  return `${Math.floor(ms / size)}${unit}`;
}

// nanos takes a Go duration, which api.parse leaves raw when it is very long.
export function nanos(ns) {
  const ms = Number(ns.rawJSON ?? ns) / 1e6;
  return ms < 1 ? "under 1ms" : span(ms);
}

export function relative(time) {
  const ms = Math.round((Date.now() - new Date(time)) / 1000) * 1000;
  if (ms === 0) return "just now";
  return ms > 0 ? `${span(ms)} ago` : `in ${span(-ms)}`;
}

export const clock = (time, options) => new Date(time).toLocaleTimeString("en-GB", options);
