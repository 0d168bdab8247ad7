name: support
start: answer
dependencies:
  main: {breaker: {failures: 50}}
  spare: {concurrency: 4}
nodes:
  answer:
    uses: main
    retry: {attempts: 2, backoff: 1ms}
    agent:
      api: openai
      model: main-model
      url: ${env.MAIN_URL}
      key: ${env.MAIN_KEY}
      headers: {X-Team: tea}
      max_tokens: 500
      params: {temperature: 0}
      fallback:
        - {api: anthropic, model: spare-model, url: "${env.SPARE_URL}", uses: spare}
      system: You help ${.customer}.
      prompt: ${.message}
      stream: true
      retry_streamed: true
      limits: {turns: 10, tokens: 100000}
      summarize: {after: 50000}
      tools:
        find:
          description: Finds an order.
          args: &order {type: object, required: [order], properties: {order: {type: string}}}
          http: ${env.SHOP}/find/${.customer}/${$args.order}
          timeout: 1m
        email:
          description: Mails the customer.
          http: {method: POST, url: "${env.SHOP}/email", headers: {Authorization: "Bearer ${env.SHOP_KEY}"}}
          effect: at_most_once
        refund:
          description: Refunds an order.
          args: *order
          http: {method: POST, url: "${env.SHOP}/refund/${$args.order}"}
          effect: keyed
          was: [pay_back]
        confirm:
          description: Asks a person.
          ask: ${$args.question}
        judge:
          description: Judges a text.
          args: {type: object, properties: {text: {type: string}}}
          graph: judge
          input: {text: "${$args.text} from ${.customer}"}
          fresh: true
    set: {result: "${$result}"}
output: ${.result}
