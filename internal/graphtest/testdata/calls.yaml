name: calls
start: pick
hosts: [public, "${env.API}"]
dependencies:
  bank:
    oauth2: {token_url: "${env.API}/token", client_id: me, client_secret: "${env.SECRET}"}
nodes:
  pick:
    route:
      - {if: '${.do == "poll"}', to: poll}
      - {if: '${.do == "fetch"}', to: fetch}
      - {if: '${.do == "pay"}', to: pay}
      - {if: '${.do == "stock"}', to: stock}
      - {if: '${.do == "parcels"}', to: parcels}
      - {to: stamp}
  poll:
    http: {url: "${env.API}/status", query: {id: "${.id}"}, statuses: {404: ok}}
    set: {status: "${$response.status}", tag: "${$response.headers.etag}"}
    route: [{if: "${.status == 404}", to: nap}, {to: end}]
  nap: {sleep: 7d, next: poll}
  fetch:
    http: ${.url}
    set: {page: "${$result}"}
  pay:
    uses: bank
    http: {method: POST, url: "${env.API}/pay", form: {cents: "${.cents}"}}
    effect: {reconcile: "${env.API}/payments/${$key}"}
    set: {paid: "${$result.cents}"}
  stock:
    nats: {subject: "stock.${.sku}", body: {n: 1}}
    effect: keyed
    set: {left: "${$result.left}"}
    next: tell
  tell:
    nats: {subject: stock.taken, reply: false}
    effect: repeatable
    next: pack
  pack:
    task: {name: pack-box, input: {sku: "${.sku}"}}
    effect: keyed
    set: {box: "${$result}"}
    next: bill
  bill:
    enqueue: {graph: invoice, id: "bill-${$job.id}"}
  parcels:
    each: ${.lines}
    graph: parcel
    input: {line: "${$item}"}
    set: {labels: ["${$result.label}"]}
  stamp:
    set: {at: "${$job.scheduled_at}"}
    next: hold
  hold:
    wait: {signal: go, expires: "2030-01-01T00:00:00Z", default: {}}
    set: {went: "${$result.data}"}
merge: {labels: append}
