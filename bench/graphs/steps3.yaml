name: steps3
start: a
nodes:
  a:
    set: {a: '${"x" * 200}'}
    next: b
  b:
    set: {b: "${.a}"}
    next: c
  c:
    set: {c: "${.b}"}
