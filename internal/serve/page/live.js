// Keeps what is on screen up to date.
import { isRefusal } from "./api.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { notice } from "./parts.js";

const interval = 2000;
// A request that an outage cuts off is slow too, and the page must not go on showing an outage that has ended.
const longestRest = 8000;
const wakers = new Set();

// refresh makes every poll go again now, as after a change.
export function refresh() {
  for (const wake of wakers) wake();
}

document.addEventListener("visibilitychange", refresh);

// poll repeats a step until the signal aborts. It rests while the tab is hidden,
// and waits longer after a slow step, so that open tabs do not load a struggling server.
export async function poll(step, signal) {
  while (!signal?.aborted) {
    const { promise, resolve: wake } = Promise.withResolvers();
    wakers.add(wake);
    const began = Date.now();
    if (!document.hidden) await step();
    setTimeout(wake, Math.min(longestRest, Math.max(interval, 4 * (Date.now() - began))));
    await promise;
    wakers.delete(wake);
  }
}

// live returns an element that shows render(await load()). When a load fails, the
// last data stays, marked as old: in an outage it is all that an operator has.
export function live(signal, load, render) {
  const element = h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));
  let last;
  poll(async () => {
    let trouble;
    try {
      last = { data: await load(), at: new Date() };
    } catch (error) {
      if (signal.aborted) return;
      if (isRefusal(error)) dispatchEvent(new Event("refused"));
      const title = last ? `Not updated since ${clock(last.at)}` : "This view cannot be loaded";
      trouble = notice("bad", title, isRefusal(error) ? "Your token no longer works." : `${error.message}. Trying again every few seconds.`);
    }
    patch(element, trouble, last && h("div", { class: trouble ? "stack stale" : "stack" }, render(last.data)));
  }, signal);
  return element;
}
