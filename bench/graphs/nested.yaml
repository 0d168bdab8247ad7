name: nested
start: grow
nodes:
  grow:
    set:
      n: ${.n - 1}
      chat: '${.chat | .turns += 1 | .messages += ["x" * 200]}'
    route: [{if: "${.n > 0}", to: grow}, {to: end}]
