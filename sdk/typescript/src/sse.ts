/** Reads server-sent events. One that the stream's end cuts short is never given. */
export class EventReader {
  private rest = "";
  private id = "";
  private data: string[] = [];

  /** Yields the events that this part of the stream completes. */
  *read(part: string): Generator<{ id: string; data: string }> {
    const lines = (this.rest + part).split("\n");
    this.rest = lines.pop() ?? "";
    for (const line of lines) {
      const [, field, value = ""] = /^(id|data): ?([^\r]*)/.exec(line) ?? [];
      if (field === "id") this.id = value;
      else if (field === "data") this.data.push(value);
      else if (/^\r?$/.test(line) && this.data.length > 0) yield { id: this.id, data: this.data.splice(0).join("\n") };
    }
  }
}
