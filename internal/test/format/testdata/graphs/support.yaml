name: support
start: answer
output: ${.reply}
nodes:
  answer:
    agent:
      api: openai
      model: sample
      url: ${env.PROVIDER}/agent/model
      prompt: Refund my order.
      tools:
        find:
          description: Finds the order.
          args: &none {type: object}
          http: ${env.PROVIDER}/${$job.id}/find
        refund:
          description: Refunds the order.
          args: *none
          http: {method: POST, url: "${env.PROVIDER}/${$job.id}/refund"}
          effect: keyed
    set: {reply: "${$result.answer}, ${$result.tokens.total} tokens"}
