# yaml-language-server: $schema=../../docs/graph.schema.json
name: invoice
description: A job of its own, so that a failure here holds no order up.
start: issue
nodes:
  issue:
    http: {method: POST, url: "${env.SHOP}/invoices", body: {order: "${.order}"}}
    effect: keyed
