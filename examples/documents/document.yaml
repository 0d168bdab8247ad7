# Reads a document in Python, and indexes its words in TypeScript.
name: document
start: extract
output: {pages: "${.pages | length}", index: "${.index}"}
nodes:
  extract:
    task: {name: docs-extract, input: {path: "${.path}"}}
    effect: keyed # it writes only under its key, so it is safe to take over
    timeout: 1h
    set: {pages: "${$result.pages}"}
    next: index
  index:
    task: {name: docs-index, input: {pages: "${.pages}"}}
    effect: repeatable
    set: {index: "${$result}"}
