# One entry on a customer's account. A customer's entries run one at a time, so each sees the balance that the last one left.
name: bill
order: ${.customer}
start: read
nodes:
  read:
    http: ${env.BOOKS}/balances/${.customer}
    set: {before: "${$result}"}
    next: book
  book:
    http:
      method: POST
      url: ${env.BOOKS}/entries
      body: {customer: "${.customer}", what: "${.what}", balance: "${.before + .cents}"}
    effect: {mode: keyed, key: "${.customer} ${.what}"}
