env: {MODELS: "https://models.test"}
stubs:
  sort: [{answer: {kind: wrong}}, {answer: {kind: refund}}]
cases:
  tools and MCP:
    input: {message: broken pot}
    stubs:
      help:
        - tool_calls: [{name: find, args: {q: pot}}]
        - tool_calls: [{name: refund, args: {order: A1}}]
        - {status: 529}
        - answer: Refunded.
      help/find: {result: {order: A1}}
      help/refund: {body: {id: r1}}
    expect:
      path: [sort, help, help/model, help/find, help/model, help/refund, help/model]
      requests:
        sort: [{model: small, prompt: Sort broken pot}, {}]
        help: [{system: You help., prompt: broken pot}, {prompt: '{"order":"A1"}'}, {}, {prompt: '{"id":"r1"}'}]
        help/find: {args: {q: pot}}
        help/refund: {body: {order: A1}}
      state: {kind: refund, reply: Refunded.}
  a fallback:
    input: {message: hello}
    stubs:
      help: [{status: 400, body: {error: {message: Your credit balance is too low}}}, {answer: Hello.}]
    expect:
      requests: {help: [{model: large}, {model: spare}]}
      state: {reply: Hello.}
