# Both releases load this file, so it may use only what release 1 has.
# Each reply is a mark, which the next call shows. So the provider's log tells which tries were committed.
name: order
start: reserve
retry: {attempts: 3, backoff: 1s, factor: 1}
nodes:
  reserve:
    http: {method: POST, url: "${env.PROVIDER}/reserve", headers: &from {X-Worker: "${env.WORKER}"}, body: &body {job: "${.job}", after: "${.mark}"}}
    effect: repeatable
    set: &mark {mark: "${$result.mark}"}
    next: charge
  charge:
    http: {method: POST, url: "${env.PROVIDER}/charge", headers: *from, body: *body}
    effect: keyed
    set: *mark
    route:
      - {if: '${.kind == "sleeps"}', to: nap}
      - {if: '${.kind == "asks"}', to: approve}
      - {to: notify}
  nap:
    sleep: 2s
    next: notify
  approve:
    ask: Go on?
    set: {answer: "${$result}"}
    next: notify
  notify:
    http: {method: POST, url: "${env.PROVIDER}/notify", headers: *from, body: *body}
    effect: at_most_once
    set: *mark
    next: ship
  ship:
    http: {method: POST, url: "${env.PROVIDER}/ship", headers: *from, body: *body}
    effect: keyed
    set: *mark
    next: finish
  finish:
    http: {method: POST, url: "${env.PROVIDER}/finish", headers: *from, body: *body}
    effect: repeatable
    set: *mark
