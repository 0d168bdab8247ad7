# The samples were taken from the graphs in this folder, so those are frozen with them.
name: sale
start: charge
labels: {customer: "${.customer}"}
secret: [card]
keep: steps
undo_on: [invalid]
retry: {backoff: 40m, max_backoff: 40m, jitter: 0}
output: ${.trail.steps | join(", ")}
nodes:
  charge:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/charge", body: {card: "${.card}"}}
    effect: keyed
    set: &note {trail: "${.trail | .steps += [$result]}"}
    undo: refund
    next: reserve
  reserve:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/reserve"}
    effect: keyed
    set: *note
    undo: release
    route:
      - {if: '${.then == "sleep"}', to: nap}
      - {if: '${.then == "ask"}', to: approve}
      - {if: '${.then == "wait"}', to: paid}
      - {if: '${.then == "task"}', to: pack}
      - {if: '${.then == "enqueue"}', to: child}
      - {to: ship}
  nap: {sleep: 40m, next: ship}
  approve:
    ask: {question: Ship it?, schema: {type: string}, expires: 3d}
    set: *note
    route: [{if: '${.trail.steps[-1] == "later"}', to: approve}, {to: ship}]
  paid:
    wait: {signal: paid, expires: 3d}
    set: {trail: "${.trail | .steps += [$result.data]}"}
    next: ship
  pack:
    task: {name: pack, input: {for: "${.customer}"}}
    effect: keyed
    set: *note
    next: ship
  child:
    enqueue: {graph: parcel, id: child, input: {}}
    next: ship
  ship:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/ship"}
    effect: keyed
    set: *note
  refund:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/refund", text: "${$undone.result}"}
    effect: keyed
  release:
    http: {method: POST, url: "${env.PROVIDER}/${$job.id}/release", text: "${$undone.result}"}
    effect: keyed
