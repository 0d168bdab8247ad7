// The dialog that answers a question, with a form made from its schema.
import { post } from "./api.js";
import { ask, choice, editFields, field, jsonInput, readEdit, readJSON } from "./dialog.js";
import { h } from "./dom.js";
import { code, json } from "./parts.js";

export function answer(job, question) {
  const form = formFor(question.schema ?? {});
  ask({
    title: ["Answer ", code(job.id)],
    body: [h("p", { class: "quote" }, question.text), form.fields, editFields()],
    confirm: "Send the answer",
    async submit(values) {
      await post("job/resume", { id: job.id }, { question: question.name, answer: form.read(values), ...readEdit(values) });
      return `Answered ${job.id}.`;
    },
  });
}

// typeOf takes a type that may also be null for that type.
function typeOf(schema) {
  const types = [schema.type].flat().filter((type) => type !== "null");
  return types.length === 1 && types[0];
}

const optionsOf = (schema) => schema.enum ?? (typeOf(schema) === "boolean" && [true, false]);
const nameOf = (option) => (typeof option === "string" ? option : ({ true: "Yes", false: "No" })[JSON.stringify(option)] ?? JSON.stringify(option));

// formFor offers choices, plain text or a field for each property where the schema allows, and otherwise JSON.
function formFor(schema) {
  const read = (values) => readJSON("The answer", values.answer);
  const options = optionsOf(schema);
  if (options) {
    const radio = (option) => choice({ type: "radio", name: "answer", value: JSON.stringify(option), required: true }, nameOf(option));
    return { fields: options.map(radio), read };
  }
  if (typeOf(schema) === "string") return { fields: field("Answer", h("textarea", { name: "answer", rows: 3 })), read: (values) => values.answer };
  if (Object.keys(schema.properties ?? {}).length > 0) return objectForm(schema);
  const fields = [
    field("Answer", jsonInput("answer"), 'As JSON, such as true, 12, "some text" or {"approved": true}.'),
    Object.keys(schema).length > 0 && h("details", { open: true }, h("summary", {}, "It must fit this schema"), json(schema)),
  ];
  return { fields, read };
}

// A property can have any name, so the controls go by number. One that is optional and left empty is left out.
function objectForm(schema) {
  const parts = Object.entries(schema.properties).map(([key, property], i) => {
    const required = schema.required?.includes(key) ?? false;
    return { key, name: `property-${i}`, ...propertyField(`property-${i}`, property.title ?? key, property, required) };
  });
  const read = (values) => Object.fromEntries(parts.map((part) => [part.key, part.read(values[part.name])]));
  return { fields: parts.map((part) => part.field), read };
}

function propertyField(name, title, schema, required) {
  const labelled = (control, hint) => field([title, !required && " (optional)"], control, [schema.description, hint].filter(Boolean).join(" "));
  const [type, options, preset] = [typeOf(schema), optionsOf(schema), JSON.stringify(schema.default)];
  const read = (text) => readJSON(title, text);
  if (options) {
    const option = (value) => h("option", { value: JSON.stringify(value), selected: JSON.stringify(value) === preset }, nameOf(value));
    return { field: labelled(h("select", { name, required }, h("option", { value: "" }), options.map(option))), read };
  }
  if (type === "string") {
    return { field: labelled(h("textarea", { name, rows: 1, class: "prose" }, schema.default)), read: (text) => (text || required ? text : undefined) };
  }
  if (type === "integer" || type === "number") {
    // Not type=number, which rounds large numbers and reads a comma by the browser's language.
    const pattern = `\\s*-?(0|[1-9][0-9]*)${type === "number" ? "([.][0-9]+)?" : ""}\\s*`;
    const about = type === "number" ? "A number, such as 12.5." : "A whole number.";
    return { field: labelled(h("input", { name, required, pattern, title: about, value: preset }), about), read };
  }
  return { field: labelled(h("textarea", { name, required, rows: 2, spellcheck: "false" }, preset), `As JSON that fits ${JSON.stringify(schema)}`), read };
}
