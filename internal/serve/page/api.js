// The HTTP API. Paths are relative, so the page also works under a proxy's prefix.
import { forPage } from "./wording.js";

// The token is kept for this tab only, and never in a cookie, which other sites' requests would carry.
export async function signIn(token) {
  const session = await send("GET", "session", {}, undefined, timeLimit(), token).then(read).catch((error) => {
    throw error.status === 401 ? new Error("That token is wrong. Check it, or ask whoever runs cairn serve for the operator's token.") : error;
  });
  if (session.role !== "operator") throw new Error("That is the producers' token. This page needs the operator's.");
  sessionStorage.setItem("token", token);
  dispatchEvent(new Event("operator"));
}

export function signOut() {
  sessionStorage.removeItem("token");
  dispatchEvent(new Event("operator"));
}

export function setName(name) {
  localStorage.setItem("name", name);
  dispatchEvent(new Event("operator"));
}

export const hasToken = () => Boolean(sessionStorage.getItem("token"));
export const operatorName = () => localStorage.getItem("name") ?? "";
export const isRefusal = (error) => error.status === 401 || error.status === 403;

// search leaves out what is empty, and repeats a parameter for each value of a list.
export const search = (query) =>
  String(new URLSearchParams(Object.entries(query).flatMap(([name, values]) => [values].flat().filter(Boolean).map((value) => [name, value]))));

// parse keeps every digit of a number that a double would round, such as a 64-bit id.
export const parse = (text) =>
  JSON.parse(text, (_, value, { source }) => (typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value));

async function send(method, path, query, body, signal, token = sessionStorage.getItem("token")) {
  const headers = { "Content-Type": "application/json", "Cairn-Operator": encodeURIComponent(operatorName()) };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(`api/v1/${path}?${search(query)}`, { method, headers, body: JSON.stringify(body), signal }).catch(() => {
    throw new Error("cairn serve does not answer");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `HTTP ${response.status}, from something in front of cairn serve` }));
  throw Object.assign(new Error(forPage(error)), { status: response.status });
}

// A little over the server's own limit, so that a connection that hangs shows as an error.
const timeLimit = () => AbortSignal.timeout(25_000);

const read = async (response) => parse(await response.text());

export const get = (path, query = {}) => send("GET", path, query, undefined, timeLimit()).then(read);

export const post = (path, query = {}, body, signal = timeLimit()) => send("POST", path, query, body, signal).then(read);

// A preview reads every selected job, so it may take longer than that.
export const preview = (body, signal) => post("dead-letters/preview", {}, body, signal);

// find is get, with null for what does not exist.
export const find = (path, query) => get(path, query).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

// stream posts, and yields each line of the answer as it arrives.
export async function* stream(path, body, signal) {
  const reader = (await send("POST", path, {}, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map(parse);
  }
}
