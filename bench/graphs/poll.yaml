name: poll
start: ask
nodes:
  ask:
    http: {method: POST, url: "${env.PROVIDER}/1000"}
    effect: keyed
    set: {n: "${.n - 1}"}
    route: [{if: "${.n > 0}", to: nap}, {to: end}]
  nap:
    sleep: 520ms
    next: ask
