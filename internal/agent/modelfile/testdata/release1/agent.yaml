# dead.json is release 1's export of a job of this graph. It died in the second of three calls that came with signed thinking.
name: old
start: answer
nodes:
  answer:
    retry: {attempts: 1}
    agent:
      api: anthropic
      model: m
      url: ${env.SPARE_URL}
      prompt: ${.message}
      tools:
        find: {description: Finds., http: "${env.SHOP}/find"}
        refund: {description: Refunds., http: {method: POST, url: "${env.SHOP}/refund"}, effect: keyed}
    set: {result: "${$result}"}
