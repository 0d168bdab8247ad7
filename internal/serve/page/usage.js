// What a job's calls to models were billed for.
import { count, plural } from "./format.js";
import { code, dim, panel, table } from "./parts.js";

const columns = { calls: "Calls", input: "Input", cached: "Of it cached", cache_written: "Written to cache", output: "Output", total: "Total" };

export const usagePanel = ({ usage }) => panel("Tokens",
  table(Object.entries(usage).map(([model, used]) => ({ ...used, model })), ({ model }) => model, [
    { title: "Model", cell: ({ model }) => code(model) },
    ...Object.entries(columns).map(([field, title]) => ({ title, cell: (used) => count(used[field]) })),
    { title: "", cell: ({ unreported }) => unreported && dim(`The provider reported no tokens for ${plural(unreported, "call")}.`), class: "wide" },
  ]));
