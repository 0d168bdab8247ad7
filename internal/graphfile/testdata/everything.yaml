# Every kind of mapping and every choice of words that the loader knows, once.
name: everything
version: 2
start: fetch
hosts: [api.example.com]
merge: {lines: append}
retry: {attempts: 3, backoff: 1s, factor: 2, max_backoff: 1m, jitter: 0.1, for: 3d, on: [transient]}
limits: {steps: 10, visits: 2, depth: 2, retries: 5, time: 1h, items: 5}
input_schema: {type: object}
fresh_start: {attempts: 2, input: {again: true}}
on_error: [{on: [auth], to: stop}]
undo_on: [invalid]
output: ${.lines}
dependencies:
  bank: {breaker: {failures: 3, cooldown: 10s}, concurrency: 4, rate: 10/s, per: "${.tenant}"}
  crm: {oauth2: {token_url: "https://crm.example.com/token", client_id: id, client_secret: secret, scope: [read], params: {audience: crm}}}
secret: [card]
labels: {source: shop}
retention: 7d
keep: steps
schedules:
  nightly: {cron: "30 2 * * *", zone: Europe/Berlin, input: {account: 1}, overlap: queue, catch_up: all, jitter: 1m, queue: slow, priority: low}
order: {key: "${.account}", busy: latest, debounce: {for: 5s, at_most: 1m}, on_dead: continue}
tenant: ${.company}
nodes:
  fetch:
    each: ${.items}
    parallel: 2
    tolerate: 1
    on_item_error: {lines: ["${$error.class}"]}
    http:
      method: POST
      url: ${.url}
      query: {n: "${$index}"}
      headers: {Accept: text/plain}
      form: {item: "${$item}"}
      response: text
      statuses: {404: ok}
      sign: {secret: "${.hook}"}
    effect: {mode: keyed, key: "${$item}", key_ttl: 24h, retention: 90d, reconcile: {url: "${.url}/${$key}"}}
    uses: bank
    timeout: 10s
    was: [get]
    set: {lines: ["${$result}"]}
    route: [{if: "${.urgent}", to: [tell, check]}, {to: end}]
  tell:
    nats: {subject: "orders.${.id}", body: {id: "${.id}"}}
    effect: {mode: at_most_once, unknown: skip}
    undo: recall
    next: child
  check:
    ask: {question: Sure?, schema: {type: boolean}, expires: 1h, default: false}
    next: child
  child: {join: true, graph: everything, input: {}, fresh: true, next: rest}
  rest: {sleep: 1h, next: paid}
  paid: {wait: {signal: [paid, declined], key: "${.id}", expires: 3d, default: late}, next: extract}
  extract: {task: {name: docs-extract, input: {id: "${.id}"}}, effect: keyed, timeout: 2h, next: invoice}
  invoice: {enqueue: {graph: invoice, input: {}, id: "invoice-${.id}", queue: slow, delay: 1h, priority: high}}
  recall: {nats: {subject: recalls, body: "${$undone.key}"}, effect: keyed}
  stop:
    fail: {class: invalid, message: stopped}
