// The steps of a job whose graph keeps them.
import { h } from "./dom.js";
import { clock, count, plural } from "./format.js";
import { block, code, dim, json, panel } from "./parts.js";

// A step names a task, such as "ship/label" or "price[3]".
export const stepsOf = (job, node) => job.steps?.filter((step) => step.node.split(/[/[]/)[0] === node) ?? [];

export function stepList(steps, open) {
  return steps.map((step) => h("details", { open, "data-key": `${step.at} ${step.node}` },
    h("summary", {}, code(step.node), " ", dim(summary(step))),
    h("div", { class: "stack step" },
      step.calls?.map((call) => part(call.kind, call.sent, call.size)),
      step.writes?.map((write) => part([write.op, " ", code(write.field)], write.value, write.size)),
      step.error && h("div", {}, h("b", {}, "failed"), block(step.error)),
      step.left_out && dim(`${count(step.left_out)} more were not kept.`))));
}

export const stepsPanel = (job) => panel("Steps", job.steps_cut && dim("Earlier steps were not kept."), h("div", {}, stepList(job.steps, false)));

const summary = (step) => [
  clock(step.at), step.attempt > 1 && `attempt ${step.attempt}`, step.calls && plural(step.calls.length, "call"),
  step.writes && `wrote ${step.writes.map((write) => write.field).join(", ")}`, step.error && "failed",
].filter(Boolean).join(" · ");

const part = (title, value, size) =>
  h("div", {}, h("b", {}, title), size ? [dim(` the start of ${count(size)} bytes`), block(value)] : value !== undefined && json(value));
