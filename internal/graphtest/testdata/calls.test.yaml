env: {API: "https://api.test", SECRET: made-up}
cases:
  a loop gets a reply for each visit and try:
    input: {do: poll, id: a b}
    stubs:
      poll: [{status: 404}, {status: 429, headers: {Retry-After: 3600}}, {status: 404}, {headers: {ETag: v2}}]
    expect:
      path: [pick, poll, nap, poll, nap, poll]
      requests: {poll: {method: GET, url: "https://api.test/status?id=a+b", body: null, headers: {Idempotency-Key: null}}}
      state: {status: 200, tag: v2}
  a redirect is followed:
    input: {do: fetch, url: "https://shop.test/a"}
    stubs:
      fetch: [{status: 302, headers: {Location: /b}}, {text: hello}]
    expect:
      requests: {fetch: [{url: "https://shop.test/a"}, {url: "https://shop.test/b"}]}
      state: {page: hello}
  hosts still refuses a private address:
    input: {do: fetch, url: "http://127.0.0.1/"}
    expect:
      failure: {node: fetch, class: invalid, message: hosts do not allow}
  a 401 gets a new token:
    input: {do: pay, cents: 12345678901234567891}
    stubs:
      pay: [{status: 401}, {body: {cents: 1.50}}]
    expect:
      requests: {pay: {headers: {Authorization: Bearer cairn-test-token}, body: cents=12345678901234567891}}
      state: {paid: 1.5}
  a lost reply is reconciled:
    input: {do: pay, cents: 5}
    stubs:
      pay: [{error: unreachable}, {error: timeout}, {body: {cents: 5}}]
      pay/reconcile: {status: 404}
    expect:
      requests: {pay: [{}, {}, {}], pay/reconcile: [{method: GET}]}
      state: {paid: 5}
  nats, a task and a child:
    id: j1
    input: {do: stock, sku: tea}
    stubs:
      stock: [{status: 503}, {body: {left: 4}}]
      tell: {}
      pack: [{error: transient, message: no tape}, {result: [b1]}]
      bill: [{error: transient}, {}]
    expect:
      path: [pick, stock, tell, pack, bill]
      requests:
        stock: {subject: stock.tea, body: {n: 1}}
        pack: {task: pack-box, input: {sku: tea}}
        bill: [{}, {graph: invoice, id: bill-j1}]
      output: {do: stock, sku: tea, left: 4, box: [b1]}
  a service's refusal has its class:
    input: {do: stock, sku: tea}
    stubs: {stock: {status: 403}}
    expect: {failure: {node: stock, class: auth}}
  subgraphs of items:
    input: {do: parcels, lines: [tea, pot]}
    answers: {parcels/confirm: [true, true]}
    stubs:
      parcels/label: {body: {id: any}}
      parcels[1]/label: {body: {id: second}}
    expect:
      requests: {"parcels[1]/label": {body: {line: pot}}}
      state: {labels: [any, second]}
  a failure in an item's subgraph:
    input: {do: parcels, lines: [tea]}
    answers: {"parcels[0]/confirm": true}
    stubs: {parcels/label: {status: 503}}
    expect: {failure: {node: "parcels[0]", class: in_doubt, message: label}}
  a refusal in an item's subgraph:
    input: {do: parcels, lines: [tea]}
    answers: {parcels/confirm: true}
    stubs: {parcels/label: {status: 422}}
    expect: {failure: {node: parcels/label, class: invalid}}
  a question with no answer:
    input: {do: parcels, lines: [tea]}
    expect: {status: paused}
  the clock and the schedule:
    now: 2029-12-31T00:00:00Z
    scheduled_at: 2029-12-30T00:00:00Z
    signals: [{name: go, data: 7, after: 23h}]
    expect:
      path: [pick, stamp, hold]
      state: {at: 2029-12-30T00:00:00Z, went: 7}
