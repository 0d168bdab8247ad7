# Run with: cairn graph test examples/refund-file --sweep
env: {SHOP: https://shop.test}
stubs:   # for every case that has none of its own
  book: {status: 201, body: {id: note-1}}
  pay: {status: 201, body: {id: refund-1}}

cases:
  a small refund is paid at once:
    input: {order: A1, cents: 900}
    expect:
      path: [review, book, pay]
      requests:
        pay: {method: POST, url: https://shop.test/refunds, body: {order: A1, cents: 900}}
      output: {refunded: true, refund: refund-1}

  a large refund is paid once it is approved:
    input: {order: A2, cents: 9000}
    answers: {approve: true}
    expect:
      path: [review, approve, book, pay]
      output: {refunded: true, refund: refund-1}

  with no answer in three days nothing is paid:
    input: {order: A2, cents: 9000}
    expect:
      path: [review, approve]
      output: {refunded: false, refund: null}

  a busy bank is asked again:
    input: {order: A1, cents: 900}
    stubs:
      pay: [{status: 503}, {error: timeout}, {body: {id: refund-2}}]
    expect:
      output: {refunded: true, refund: refund-2}

  a declined refund voids the credit note:
    input: {order: closed-card, cents: 900}
    stubs:
      pay: {status: 422, body: {error: the card is closed}}
      void: {status: 204}
    expect:
      path: [review, book, pay, void, declined]
      requests:
        void: {url: https://shop.test/credit-notes/note-1/void}
      failure: {node: declined, class: invalid, message: declined the refund with 422}

  a bank that never answers leaves the note open:
    input: {order: A1, cents: 900}
    stubs:
      pay: {error: timeout}
    expect:
      requests: {void: []}
      failure: {node: pay, class: timeout}
