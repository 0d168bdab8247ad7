export const maxProgressBytes = 64 << 10;

const lock = 0;
const length = 1;
const headerBytes = 8;

/**
 * Holds a task's latest progress in memory that both threads share. A message for each report would not do:
 * a busy loop can post faster than the keeper reads, and its beats would wait behind them.
 */
export class Mailbox {
  private readonly header: Int32Array;
  private readonly text: Buffer;

  constructor(readonly memory = new SharedArrayBuffer(headerBytes + maxProgressBytes)) {
    this.header = new Int32Array(memory, 0, 2);
    this.text = Buffer.from(memory, headerBytes);
  }

  /** Replaces what it holds. Returns whether it was empty, in which case the keeper must be told. */
  put(json: string): boolean {
    return this.locked(() => Atomics.exchange(this.header, length, this.text.write(json)) === 0);
  }

  take(): string | undefined {
    return this.locked(() => this.text.toString("utf8", 0, Atomics.exchange(this.header, length, 0)) || undefined);
  }

  private locked<T>(work: () => T): T {
    while (Atomics.exchange(this.header, lock, 1) === 1) Atomics.wait(this.header, lock, 1, 1);
    try {
      return work();
    } finally {
      Atomics.store(this.header, lock, 0);
    }
  }
}
