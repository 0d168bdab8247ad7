name: agent
start: sort
nodes:
  sort:
    model:
      api: openai
      model: small
      url: ${env.MODELS}
      prompt: Sort ${.message}
      schema: {type: object, properties: {kind: {enum: [refund]}}, required: [kind]}
    set: {kind: "${$result.answer.kind}"}
    next: help
  help:
    agent:
      api: anthropic
      model: large
      url: ${env.MODELS}
      fallback: [{api: openai, model: spare, url: "${env.MODELS}"}]
      system: You help.
      prompt: ${.message}
      stream: true
      tools:
        refund:
          description: Refunds an order.
          args: {type: object, properties: {order: {type: string}}}
          http: {method: POST, url: "${env.MODELS}/refunds", body: "${$args}"}
          effect: keyed
      mcp:
        - {url: "${env.MODELS}/mcp", allow: [find], read_only: true}
    set: {reply: "${$result.answer}"}
