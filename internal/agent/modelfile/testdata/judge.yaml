name: judge
start: judge
nodes:
  judge:
    model:
      api: anthropic
      model: spare-model
      url: ${env.SPARE_URL}
      prompt: ${.text}
      schema: {type: object, required: [mood], properties: {mood: {type: string}}}
    set: {mood: "${$result.answer.mood}"}
output: ${.mood}
