# yaml-language-server: $schema=../../docs/graph.schema.json
name: refund
description: Books a credit note and pays it out. If the bank declines, the note is voided.
start: review
input_schema:
  required: [order, cents]
  properties:
    order: {type: string, minLength: 1}
    cents: {type: integer, minimum: 1}
output:
  refunded: ${.refund != null}
  refund: ${.refund}

nodes:
  review:
    route:
      - {if: "${.cents > 5000}", to: approve}
      - {to: book}

  approve:
    ask:
      question: Refund ${.cents} cents for order ${.order}?
      schema: {type: boolean}
      expires: 3d
      default: false
    set: {approved: "${$result}"}
    route:
      - {if: "${.approved}", to: book}
      - {to: end}

  book:
    http:
      method: POST
      url: ${env.SHOP}/credit-notes
      body: {order: "${.order}", cents: "${.cents}"}
    effect: keyed
    set: {note: "${$result.id}"}
    next: pay

  pay:
    http:
      method: POST
      url: ${env.SHOP}/refunds
      body: {order: "${.order}", cents: "${.cents}"}
    effect: {mode: keyed, key_ttl: 24h}
    timeout: 10s
    set: {refund: "${$result.id}"}
    # This handler gets a refusal. It does not get a timeout or a 5xx, after which the
    # money may have moved: that job goes to the dead letters with its note still open.
    on_error: void

  void:
    http:
      method: POST
      url: ${env.SHOP}/credit-notes/${.note}/void
    effect: keyed
    next: declined

  declined:
    fail:
      class: invalid
      message: the bank declined the refund with ${$error.status}, and credit note ${.note} is void
