// An effect, as every view names it: by its node and item, since each graph file's effect has the same name.
import { h } from "./dom.js";
import { button, code, dim, when } from "./parts.js";

export const effectName = (effect) => [code(effect.node), effect.name !== "call" && effect.name !== effect.node && dim(` ${effect.name}`),
  effect.arguments && h("small", { class: "dim" }, ` ${effect.arguments}`)];

// The exact time is what one looks a call up by.
export const sentAt = ({ at }) => at && [when(at), h("small", { class: "dim" }, at.replace("T", " ").replace(/(\.\d+)?Z$/, " UTC"))];

// effectButton is for an effect of a dead job. It gives nothing where there is nothing to say about the effect.
export function effectButton(effect, resolve) {
  if (effect.state === "uncertain") return button("Resolve…", resolve, effect.status === "in_doubt" && "primary");
  return effect.correctable && button("Correct…", resolve);
}
