// JSON in which numbers keep their digits, and in which nothing is dropped in silence.

/** A JSON value. An integer past 2^53 is a bigint, and any other number that a double would change is a Decimal. */
export type Json = null | boolean | number | bigint | Decimal | string | Json[] | { [key: string]: Json };

const numeral = /^-?(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

/** A number, held as its text. It does no arithmetic: give `String(it)` to a decimal library. */
export class Decimal {
  constructor(readonly text: string) {
    if (!numeral.test(text)) throw new TypeError(`${JSON.stringify(text)} is not a JSON number`);
  }

  toString(): string {
    return this.text;
  }
}

/** Is `JSON.parse`, except that numbers keep their digits. */
export function parse(text: string): Json {
  const value = JSON.parse(text) as Json;
  // A double holds any 15 digits with an exponent of two.
  return /[\d.]{16}|\d[eE][+-]?\d{3}/.test(text) ? parseExactly(text) : value;
}

/** The text must be valid JSON. */
function parseExactly(text: string): Json {
  const tokens = /["[\]{}]|[\w.+-]+/g;
  const next = () => tokens.exec(text)?.[0] ?? "";

  // A regular expression for a whole string would overflow the stack on a long one.
  function restOfString(): string {
    const start = tokens.lastIndex;
    let end = start;
    while (text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
    tokens.lastIndex = end + 1;
    return JSON.parse(text.slice(start - 1, end + 1)) as string;
  }

  function value(token: string): Json {
    if (token === '"') return restOfString();
    if (token === "[") {
      const items = [];
      while ((token = next()) !== "]") items.push(value(token));
      return items;
    }
    if (token === "{") {
      const entries: [string, Json][] = [];
      while (next() !== "}") entries.push([restOfString(), value(next())]);
      return Object.fromEntries(entries); // an assignment would take "__proto__" for the prototype
    }
    return /^[tfn]/.test(token) ? (JSON.parse(token) as Json) : number(token);
  }

  return value(next());
}

function number(text: string): number | bigint | Decimal {
  const double = Number(text);
  if (!/[.eE]/.test(text)) return Number.isSafeInteger(double) ? double : BigInt(text);
  return Number.isFinite(double) && magnitude(String(double)) === magnitude(text) ? double : new Decimal(text);
}

/** Gives one spelling to 1.50, 15e-1 and 0.15E1. */
function magnitude(text: string): string {
  const [, whole = "", fraction = "", exponent = "0"] = numeral.exec(text) ?? [];
  const digits = (whole + fraction).replace(/^0+/, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return end === 0 ? "0" : `${digits.slice(0, end)}e${Number(exponent) - fraction.length + digits.length - end}`;
}

/**
 * Is `JSON.stringify`, except that it writes a bigint or a Decimal as a number, and throws a TypeError for what
 * that would lose: NaN, a Map, a Set, bytes, a function. A property that is undefined is left out.
 */
export function stringify(value: unknown): string {
  return write(value, new Set());
}

function write(value: unknown, parents: Set<object>): string {
  if (value === null || value instanceof Decimal) return String(value);
  switch (typeof value) {
    case "boolean":
    case "bigint":
      return String(value);
    case "number":
      return Number.isFinite(value) ? String(value) : refuse(String(value));
    case "string":
      return /\p{Surrogate}/u.test(value) ? refuse("a string with half of a surrogate pair") : JSON.stringify(value);
    case "object": {
      if (parents.has(value)) refuse("a value that contains itself");
      parents.add(value);
      const text = writeObject(value, parents);
      parents.delete(value);
      return text;
    }
    default:
      return refuse(`a value of type ${typeof value}`);
  }
}

function writeObject(value: object, parents: Set<object>): string {
  if (Array.isArray(value)) return `[${Array.from(value, (item) => write(item, parents)).join(",")}]`;
  if (ArrayBuffer.isView(value)) refuse("bytes; encode them as text");
  if (value instanceof Date && Number.isNaN(value.getTime())) refuse("an invalid Date");
  if ("toJSON" in value && typeof value.toJSON === "function") return write(value.toJSON.call(value), parents);
  const tag = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (tag !== "Object") refuse(`a value of type ${tag}`);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${entries.map(([key, item]) => `${write(key, parents)}:${write(item, parents)}`).join(",")}}`;
}

function refuse(what: string): never {
  throw new TypeError(`JSON cannot hold ${what}`);
}
