import { answer } from "./answer.js";
import { get } from "./api.js";
import { live } from "./live.js";
import { button, dim, empty, heading, jobLink, pager, table, when } from "./parts.js";

export function questionsView({ queue, after }, signal) {
  return [
    heading(queue ? `Questions on ${queue}` : "Questions", "Each of these waits for a person. The job's other branches may still run."),
    live(signal, () => get("jobs", { asking: "true", queue, after, limit: 500 }), (list) => {
      const open = list.items.flatMap((job) => job.questions.map((question) => ({ job, question })));
      open.sort((a, b) => new Date(a.question.asked_at) - new Date(b.question.asked_at));
      const pages = pager(list, "questions", { queue, after });
      return [pages, open.length ? questionTable(open) : empty("No open questions", after ? "No older job waits for a person." : "No job waits for a person.")];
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
