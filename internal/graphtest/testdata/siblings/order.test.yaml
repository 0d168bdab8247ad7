env: {BANK: https://api.test}
cases:
  a failed check does not stop the payment beside it:
    input: {items: [a]}
    stubs: {check: {status: 422}, pay: {}, refund: {}}
    expect: {status: undone, failure: {node: check}, path: [check, pay, refund], requests: {pay: [{}], refund: [{}]}}
  a refused item does not stop those that start with it:
    input: {items: [a, b, c, d]}
    stubs: {check: {}, "pay[0]": {status: 422}, pay: {}, refund: {}}
    expect:
      status: undone
      failure: {node: "pay[0]"}
      requests:
        pay: [{url: https://api.test/pay/a}, {url: https://api.test/pay/b}, {url: https://api.test/pay/c}]
        refund: [{url: https://api.test/refund/c}, {url: https://api.test/refund/b}]
