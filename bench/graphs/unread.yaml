name: unread
start: ask
nodes:
  ask:
    http: {method: POST, url: "${env.PROVIDER}/1000000"}
    effect: keyed
    set: {n: "${.n - 1}"}
    route: [{if: "${.n > 0}", to: ask}, {to: end}]
