# yaml-language-server: $schema=../../docs/graph.schema.json
name: crm-sync
description: Reads every contact from a CRM behind OAuth, archives a contract unchanged, and tells a receiver.
start: first-page
input_schema:
  additionalProperties: false
  required: [contract]
  properties:
    contract: {type: string, minLength: 1}
hosts: ["${env.CRM}"]   # where a next-page link may lead
dependencies:
  crm:
    oauth2:
      token_url: ${env.CRM}/token
      client_id: ${env.CRM_ID}
      client_secret: ${env.CRM_SECRET}
      scope: read
merge: {contacts: append}
output:
  contacts: ${.contacts}
  cents: ${.cents}
  archived: ${.found}

nodes:
  first-page:
    uses: crm
    http: ${env.CRM}/contacts
    set: &page
      contacts: ${$result.contacts}
      next: ${$response.links.next}
    route: &more
      - {if: "${.next != null}", to: next-page}
      - {to: download}

  next-page:
    uses: crm
    http: ${.next}
    set: *page
    route: *more

  download:
    uses: crm
    http:
      url: ${env.CRM}/contracts/${.contract}
      response: bytes
      statuses: {404: ok}
    set:
      file: ${$result}
      found: ${$response.status != 404}
      cents: ${[.contacts[].balance] | add * 100}
    route:
      - {if: "${.found}", to: upload}
      - {to: notify}

  upload:
    http:
      method: PUT
      url: ${env.ARCHIVE}/${.contract}
      headers: {Content-Type: application/pdf}
      bytes: ${.file}
    effect: repeatable
    next: notify

  notify:
    http:
      method: POST
      url: ${env.HOOK}
      body: {type: crm.synced, contacts: "${.contacts | length}", cents: "${.cents}"}
      sign: {secret: "${env.HOOK_SECRET}"}
    effect: keyed
