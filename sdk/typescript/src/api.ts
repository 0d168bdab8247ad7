// Single requests to the HTTP API. Callers decide what to repeat.

/** A request that Cairn refused or did not answer. */
export class CairnError extends Error {
  override readonly name = "CairnError";
  /** The id of the job or signal that was being sent. It may have been stored, so send it again under this id. */
  id?: string;

  constructor(
    message: string,
    /** The HTTP status, or 0 if no whole reply came. */
    readonly status: number,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export interface Server {
  url: string;
  token: string;
}

/** Fills in the defaults. It checks both values here because fetch would quote a bad one, secret and all. */
export function locate(options: Partial<Server>, tokenVariable: string): Server {
  const url = options.url ?? (process.env.CAIRN_URL || "http://127.0.0.1:7480");
  const token = (options.token ?? process.env[tokenVariable] ?? "").trim();
  if (!/^https?:\/\/[^/@?#]+(\/[^?#]*)?$/.test(url) || !URL.canParse(url)) {
    throw new TypeError("Cairn's URL must look like http://HOST:PORT or https://HOST/PREFIX, with no password or query");
  }
  if (/[^ -~]/.test(token)) throw new TypeError("Cairn's token must be printable ASCII");
  return { url: url.replace(/\/+$/, ""), token };
}

export interface Request {
  /** Under /api/v1, with its query. */
  route: string;
  /** JSON. With it the request is a POST. */
  body?: string;
  headers?: Record<string, string>;
  /** For sending the request and getting the reply's start, and then for each part of the reply. */
  limitMs: number;
  signal?: AbortSignal;
}

/** Returns the reply's body. */
export async function send(server: Server, request: Request): Promise<string> {
  let text = "";
  for await (const part of stream(server, request)) text += part;
  return text;
}

/**
 * Yields the reply's body as it comes. A 204 yields nothing, and any other success yields "" first.
 * It throws a CairnError, or the reason of the request's signal.
 */
export async function* stream({ url, token }: Server, request: Request): AsyncGenerator<string, void> {
  const { route, body, headers, limitMs, signal } = request;
  const controller = new AbortController();
  const abort = () => controller.abort();
  const inTime = <T>(step: Promise<T>): Promise<T> => {
    const timer = setTimeout(abort, limitMs);
    return step.finally(() => clearTimeout(timer));
  };
  let whole = false;
  signal?.throwIfAborted();
  signal?.addEventListener("abort", abort);
  try {
    const response = await inTime(
      fetch(`${url}/api/v1/${route}`, {
        method: body === undefined ? "GET" : "POST",
        headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }), ...headers },
        body,
        redirect: "manual", // following one would turn a POST into a GET
        signal: controller.signal,
      }),
    );
    if (!response.ok) throw new CairnError(await inTime(complaint(response)), response.status);
    if (!response.body) return;
    yield "";
    const reader = (response.body as ReadableStream<Uint8Array>).getReader();
    const decoder = new TextDecoder();
    for (let part; !(part = await inTime(reader.read())).done; ) yield decoder.decode(part.value, { stream: true });
    whole = true;
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof CairnError) throw error;
    const { cause, message } = error as Error & { cause?: NodeJS.ErrnoException };
    const why = controller.signal.aborted ? "timed out" : cause?.message || cause?.code || message;
    throw new CairnError(`no answer from ${url}: ${why}`, 0, { cause: error });
  } finally {
    signal?.removeEventListener("abort", abort);
    if (!whole) abort(); // or a stream whose reader has left would stay open
  }
}

async function complaint(response: Response): Promise<string> {
  const body = (await response.json().catch(() => null)) as { error?: unknown } | null; // a proxy's may be HTML
  return typeof body?.error === "string" ? body.error : `HTTP ${response.status}`;
}

export function hasStatus(error: unknown, ...statuses: number[]): error is CairnError {
  return error instanceof CairnError && statuses.includes(error.status);
}

/** Whether the same request may well succeed in a moment. */
export function isOutage(error: unknown): boolean {
  return hasStatus(error, 0, 408, 502, 503, 504);
}
