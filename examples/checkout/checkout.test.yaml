# Run with: cairn graph test examples/checkout --sweep
env: {SHOP: https://shop.test}
stubs:   # for every case that has none of its own
  reserve: {body: {id: res-1}}
  charge: {body: {id: ch-1}}
  ship: [{body: {id: parcel-1}}, {body: {id: parcel-2}}]
  email: {status: 202}
  invoice: {}
  release: {status: 204}
  refund: {status: 204}
  recall: {status: 204}

cases:
  a paid order ships each line:
    input: &order {order: A1, cents: 900, lines: [tea, pot]}
    signals: [&paid {name: paid, key: A1}]
    expect:
      path: [reserve, charge, paid, ship, email, invoice]
      requests:
        ship:
          - {body: {order: A1, line: tea}}
          - {body: {order: A1, line: pot}}
        invoice: {graph: invoice, input: {order: A1}}
      state: {parcels: [parcel-1, parcel-2]}

  the webhook may come before the charge's reply:
    input: *order
    signals: [{name: paid, key: A1, during: charge}]
    expect:
      state: {outcome: paid}

  a decline gives back the money and the stock:
    input: *order
    signals: [{name: declined, key: A1, after: 2h}]
    expect:
      status: undone
      path: [reserve, charge, paid, declined, refund, release]
      requests:
        refund: {method: DELETE, url: https://shop.test/charges/ch-1}
      failure: {node: declined}

  three days of silence undo the order:
    input: *order
    expect:
      status: undone
      failure: {node: paid, class: expired}

  a line that cannot ship recalls the other:
    input: *order
    signals: [*paid]
    stubs:
      ship[1]: {status: 422}
    expect:
      status: undone
      requests:
        recall: [{url: https://shop.test/parcels/parcel-1}]
      failure: {node: "ship[1]", class: invalid}

  an email that may be lost is not sent twice:
    input: *order
    signals: [*paid]
    stubs:
      email: {error: timeout}
    expect:
      requests: {email: [{}]}

  a cancel after shipping takes everything back:
    input: *order
    signals: [*paid]
    cancel: {after: ship}
    expect:
      status: cancelled
      path: [reserve, charge, paid, ship, recall, recall, refund, release]
