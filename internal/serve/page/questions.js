import { get, post } from "./api.js";
import { ask, choice, editFields, field, jsonInput, readEdit, readJSON } from "./dialog.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { button, code, dim, empty, heading, jobLink, json, more, table, when } from "./parts.js";

export function questionsView({ queue, limit }, signal) {
  return [
    heading(queue ? `Questions on ${queue}` : "Questions", "These jobs are paused until someone answers."),
    live(signal, () => get("jobs", { status: "paused", queue, limit }), (list) => {
      const open = list.items.flatMap((job) => (job.questions ?? []).map((question) => ({ job, question })));
      open.sort((a, b) => new Date(a.question.asked_at) - new Date(b.question.asked_at));
      return open.length ? [questionTable(open), more(list, "questions", { queue })] : empty("No open questions", "No job waits for a person.");
    }),
  ];
}

const questionTable = (open) => table(open, ({ job, question }) => `${question.name} ${job.id}`, [
  { title: "Job", cell: ({ job }) => jobLink(job.id) },
  { title: "Graph", cell: ({ job }) => job.graph },
  { title: "Question", cell: ({ question }) => question.text, class: "wide" },
  { title: "Asked", cell: ({ question }) => when(question.asked_at) },
  { title: "Expires", cell: ({ question }) => when(question.expires_at) || dim("never") },
  { title: "", cell: ({ job, question }) => button("Answer…", () => answer(job, question)) },
]);

export function answer(job, question) {
  const form = formFor(question.schema ?? {});
  ask({
    title: ["Answer ", code(job.id)],
    body: [h("p", { class: "quote" }, question.text), form.fields, editFields()],
    confirm: "Send the answer",
    async submit(values) {
      await post("job/resume", { id: job.id }, { question: question.name, answer: form.read(values.answer), ...readEdit(values) });
      return `Answered ${job.id}.`;
    },
  });
}

// formFor offers choices or plain text where the schema allows, and otherwise JSON.
function formFor(schema) {
  const read = (text) => readJSON("The answer", text);
  const options = schema.enum ?? (schema.type === "boolean" && [true, false]);
  if (options) {
    const label = (option) => (typeof option === "string" ? option : ({ true: "Yes", false: "No" })[JSON.stringify(option)] ?? JSON.stringify(option));
    const radio = (option) => choice({ type: "radio", name: "answer", value: JSON.stringify(option), required: true }, label(option));
    return { fields: options.map(radio), read };
  }
  if (schema.type === "string") return { fields: field("Answer", h("textarea", { name: "answer", rows: 3 })), read: (text) => text };
  const fields = [
    field("Answer", jsonInput("answer"), 'As JSON, such as true, 12, "some text" or {"approved": true}.'),
    Object.keys(schema).length > 0 && h("details", { open: true }, h("summary", {}, "It must fit this schema"), json(schema)),
  ];
  return { fields, read };
}
