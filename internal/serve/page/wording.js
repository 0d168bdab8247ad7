// The server's messages also serve the command, and name its verbs and flags. The page has controls for those.
const controls = [
  ["`cairn dlq resolve`", "Resolve, on the job's page"],
  ["`cairn dlq discard`", "Discard, on the job's page"],
  ["`cairn dlq groups`", "Dead letters"],
  ["`cairn dlq rollouts`", "Replays"],
  ["`cairn queue stats`", "Queues"],
  ["`cairn job show`", "the job's page"],
  ["`cairn dlq replay`", "Replay, on the job's page"],
  ["with --undo, or with --no-undo to leave that standing", "first, and say there whether to undo that"],
  ["discard it with --no-undo", "discard it without its undos"],
  ["replay it without --fresh", "replay it from where it failed"],
  [" (--fresh)", " (under “Begin again from the input”)"],
  ["add --correct", "use Correct, on the job's page"],
  ["or discard the job by its id", "or discard it on its own page"],
  ["replay the job by its id", "replay the job on its own page"],
  ["; name one of ", "; resolve each on the job's page: "],
  ["release it without naming a value", "release its row that has no value first"],
];

export const forPage = (text) => controls.reduce((text, [command, control]) => text.replaceAll(command, control), text);
