// The dialogs that create or change a schedule.
import { post } from "./api.js";
import { ask, field, jsonInput, readJSON } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { actions, button, code, href } from "./parts.js";

export const scheduleActions = (s) => actions(
  button("Delete…", () => remove(s)), button("Backfill…", () => backfill(s)), button("Run now…", () => run(s)),
  s.paused_by ? button("Resume…", () => resume(s), "primary") : button("Pause…", () => pause(s)));

const change = (verb, confirm, about, done, danger) => ({ name }) => ask({
  title: [`${confirm} `, code(name), "?"],
  body: h("p", {}, about),
  confirm,
  danger,
  submit: () => post(`schedule/${verb}`, { name }).then((reply) => done(reply)),
});

const pause = change("pause", "Pause", "Its times are skipped until you resume it. A run that has started goes on.", ({ name }) => `Paused ${name}.`);

const resume = change("resume", "Resume", "It goes on from its next time. A backfill runs those that it skipped.", ({ name }) => `Resumed ${name}.`);

const run = change("run", "Run", "This is one more run, and takes the place of no scheduled time.",
  ({ id, status }) => (status === "pending" ? `${id} starts once the earlier runs have ended.` : `Enqueued ${id}.`));

const remove = change("delete", "Delete", "Its history is forgotten, and with it which times have fired. A run that has started goes on.",
  ({ name }) => `Deleted ${name}.`, true);

export function create() {
  const input = (name, placeholder, required) => h("input", { name, placeholder, required, spellcheck: "false" });
  const select = (name, ...values) => h("select", { name }, values.map((value) => h("option", {}, value)));
  const pair = (...fields) => h("div", { class: "columns" }, fields);
  ask({
    title: "Create a schedule",
    body: [
      pair(field("Name", input("name", "", true)), field("Graph", input("graph", "", true))),
      pair(field("Cron", input("cron", "30 2 * * *"), "Minute, hour, day of the month, month, day of the week."), field("Time zone", input("zone", "UTC"))),
      field("Every", input("every", "10m"), "An interval, in place of a cron expression."),
      field("Input", jsonInput("input", "{}"), "Each run's, as a JSON object."),
      h("details", {}, h("summary", {}, "More settings"), h("div", { class: "stack" },
        pair(field("Overlap", select("overlap", "skip", "queue", "allow"), "When a run is due and an earlier one is unfinished."),
          field("Catch up", select("catch_up", "latest", "all", "none"), "Which missed runs to make up after downtime.")),
        pair(field("Queue", input("queue", "default")), field("Priority", select("priority", "normal", "high", "low"))),
        field("Jitter", input("jitter", "0s"), "Delays each run by up to this long."))),
    ],
    confirm: "Create",
    async submit({ operator, token, input, ...settings }) { // the first two are the dialog's own, and no settings
      const given = Object.entries(settings).map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
      const { name } = await post("schedules", {}, { ...Object.fromEntries(given), input: readJSON("Input", input) });
      location.hash = href("schedule", { name });
      return `Created ${name}.`;
    },
  });
}

// The first dialog only counts, so that a slip in the year is seen before it starts anything.
function backfill({ name, next: [example] }) {
  const time = (id, required) => h("input", { name: id, required, placeholder: example, spellcheck: "false" });
  ask({
    title: ["Backfill ", code(name)],
    body: [
      h("p", {}, "Each past time that has had no run gets one, the oldest first."),
      field("From", time("from", true), "An RFC 3339 time, with its offset."), field("To", time("to"), "Empty for now."),
    ],
    confirm: "Count the runs",
    async submit({ from, to }) {
      const range = { from: from.trim(), to: to.trim() || new Date().toISOString() };
      const { runs, already_fired } = await post("schedule/backfill", { name }, { ...range, dry_run: true });
      const fired = `${plural(already_fired, "time")} fired before.`;
      if (!runs.length) return `Nothing to run. ${fired}`;
      ask({
        title: `Start ${plural(runs.length, "run")}?`,
        body: h("p", {}, "From ", code(runs[0].scheduled_at), " to ", code(runs.at(-1).scheduled_at), ". ", already_fired > 0 && `${fired} Those are passed over.`),
        confirm: "Backfill",
        submit: () => post("schedule/backfill", { name }, range).then((done) => `Added ${plural(done.runs.length, "run")}.`),
      });
    },
  });
}
