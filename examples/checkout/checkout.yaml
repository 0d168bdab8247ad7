# yaml-language-server: $schema=../../docs/graph.schema.json
name: checkout
description: Reserve, charge, wait for the bank's webhook, ship each line, and write to the customer.
input_schema:
  type: object
  required: [order, cents, lines]
  properties:
    order: {type: string}
    cents: {type: integer, minimum: 1}
    lines: {type: array, items: {type: string}}
merge: {parcels: append}
undo_on: [invalid, expired]   # a decline, or no word from the bank; any other failure waits for a replay
start: reserve
nodes:
  reserve:
    http: {method: POST, url: "${env.SHOP}/reservations", body: {order: "${.order}"}}
    effect: keyed
    undo: release
    next: charge
  charge:
    http: {method: POST, url: "${env.SHOP}/charges", body: {order: "${.order}", cents: "${.cents}"}}
    effect: keyed
    undo: refund
    next: paid
  paid:   # the webhook may come before the charge's reply, and twice
    wait: {signal: [paid, declined], key: "${.order}", expires: 3d}
    set: {outcome: "${$result.signal}"}
    route: [{if: '${.outcome == "paid"}', to: ship}, {to: declined}]
  declined:
    fail: {class: invalid, message: the bank declined the payment}
  ship:
    each: ${.lines}
    http: {method: POST, url: "${env.SHOP}/parcels", body: {order: "${.order}", line: "${$item}"}}
    effect: keyed
    undo: recall
    set: {parcels: ["${$result.id}"]}
    next: email
  email:   # not worth waking anyone for
    http: {method: POST, url: "${env.SHOP}/emails", body: {order: "${.order}"}}
    effect: {mode: at_most_once, unknown: skip}
    next: invoice
  invoice:
    enqueue: {graph: invoice, input: {order: "${.order}"}}
    set: {invoice_job: "${$result.id}"}

  release:
    http: {method: DELETE, url: "${env.SHOP}/reservations/${$undone.result.id}"}
    effect: keyed
  refund:
    http: {method: DELETE, url: "${env.SHOP}/charges/${$undone.result.id}"}
    effect: keyed
  recall:
    http: {method: DELETE, url: "${env.SHOP}/parcels/${$undone.result.id}"}
    effect: keyed
output: {parcels: "${.parcels}", invoice_job: "${.invoice_job}"}
