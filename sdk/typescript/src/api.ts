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
  /** For the whole reply, or in a stream for each part of it. */
  limitMs: number;
  signal?: AbortSignal;
}

/** Returns the reply's body. */
export async function send(server: Server, request: Request): Promise<string> {
  const exchange = new Exchange(server, request);
  try {
    return await exchange.within(async () => (await exchange.open()).text());
  } finally {
    exchange.close();
  }
}

/** Yields the reply's body as it comes. A 204 yields nothing. Any other success yields "" first. */
export async function* stream(server: Server, request: Request): AsyncGenerator<string, void> {
  const exchange = new Exchange(server, request);
  try {
    const { body } = await exchange.within(() => exchange.open());
    if (!body) return;
    yield "";
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    for (;;) {
      const { done, value } = await exchange.within(() => reader.read());
      if (done) return;
      yield value;
    }
  } finally {
    exchange.close();
  }
}

class Exchange {
  private readonly controller = new AbortController();
  private readonly abort = () => this.controller.abort();

  constructor(
    private readonly server: Server,
    private readonly request: Request,
  ) {
    request.signal?.throwIfAborted();
    request.signal?.addEventListener("abort", this.abort);
  }

  async open(): Promise<Response> {
    const { url, token } = this.server;
    const { route, body, headers } = this.request;
    const response = await fetch(`${url}/api/v1/${route}`, {
      method: body === undefined ? "GET" : "POST",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }), ...headers },
      body,
      redirect: "manual", // following one would turn a POST into a GET
      signal: this.controller.signal,
    });
    if (!response.ok) throw new CairnError(await complaint(response), response.status);
    return response;
  }

  /** Runs a step under the time limit. It throws a CairnError, or the reason of the caller's signal. */
  async within<T>(step: () => Promise<T>): Promise<T> {
    const timer = setTimeout(this.abort, this.request.limitMs);
    try {
      return await step();
    } catch (error) {
      this.request.signal?.throwIfAborted();
      if (error instanceof CairnError) throw error;
      const { cause, message } = error as Error & { cause?: NodeJS.ErrnoException };
      const why = this.controller.signal.aborted ? "timed out" : cause?.message || cause?.code || message;
      throw new CairnError(`no answer from ${this.server.url}: ${why}`, 0, { cause: error });
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.request.signal?.removeEventListener("abort", this.abort);
    this.abort();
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
