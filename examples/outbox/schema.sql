CREATE TABLE orders (
  number bigint PRIMARY KEY,
  item   text NOT NULL
);

CREATE TABLE outbox (
  seq        bigserial PRIMARY KEY,
  job_id     text NOT NULL CHECK (job_id <> ''),
  graph      text NOT NULL,
  input      json NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  due_at     timestamptz DEFAULT now(), -- when to try next; NULL once Cairn has refused the row
  error      text                       -- why the last try failed
);

CREATE INDEX outbox_due ON outbox (due_at, seq);
