name: order
start: [check, pay]
undo_on: [invalid]
nodes:
  check: {http: "${env.BANK}/check"}
  pay:
    each: ${.items}
    parallel: 3
    http: {method: POST, url: "${env.BANK}/pay/${$item}"}
    effect: keyed
    undo: refund
  refund:
    http: {method: POST, url: "${env.BANK}/refund/${$undone.item}"}
    effect: keyed
