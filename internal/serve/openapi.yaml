openapi: 3.0.3
info:
  title: Cairn
  version: "1"
  description: |
    The API of `cairn serve`. `x-role` is the least role that an operation needs;
    an operator may do all that a producer may. A parameter or field that is not
    listed here is refused. Operators may send their name, percent-encoded, in
    the header `Cairn-Operator`, and it is kept in the history of the jobs they change.
security: [{token: []}]

paths:
  /healthz:
    get:
      operationId: live
      summary: Whether the process serves, whatever the state of NATS and Redis
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
        default: {$ref: "#/components/responses/Error"}
  /readyz:
    get:
      operationId: ready
      summary: Whether NATS and Redis answer
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
        default: {$ref: "#/components/responses/Error"}
  /demand:
    get:
      operationId: demand
      summary: The jobs that workers could be busy with now, for an autoscaler
      security: []
      parameters:
        - {name: queue, in: query, description: "Names, separated by commas. Default: every queue.", schema: {type: string}}
      responses:
        "200":
          description: Ready, running and due jobs. In an outage the answer is 503, never 0.
          content:
            application/json:
              schema: {type: object, required: [demand], properties: {demand: {type: integer}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/jobs:
    post:
      operationId: enqueue
      summary: Enqueue a job
      x-role: producer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [graph]
              properties:
                graph: {$ref: "#/components/schemas/Name"}
                input: {$ref: "#/components/schemas/Object"}
                id: {type: string, description: "With an id the request is safe to repeat: the first input wins. Default: random."}
                queue: {$ref: "#/components/schemas/Name"}
                version: {type: integer, description: "Of the graph. Default: the highest that a worker has."}
                not_before: {$ref: "#/components/schemas/Time"}
                deadline: {$ref: "#/components/schemas/Time"}
      responses:
        "202":
          description: JetStream has stored the job.
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listJobs
      summary: List the jobs that a worker has seen
      x-role: operator
      parameters:
        - {name: status, in: query, schema: {$ref: "#/components/schemas/Status"}}
        - $ref: "#/components/parameters/graph"
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {$ref: "#/components/responses/Jobs"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/job:
    get:
      operationId: getJob
      summary: Get a job's record; 404 while it is unknown or still queued
      x-role: producer
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/job/wait:
    get:
      operationId: waitForJob
      summary: Get a job's record once it has ended or paused, or once the time is up
      x-role: producer
      parameters:
        - $ref: "#/components/parameters/id"
        - {name: timeout, in: query, description: Up to 5m., schema: {type: string, default: 30s}}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/job/cancel:
    post:
      operationId: cancelJob
      summary: End a job for good, or keep it from starting
      x-role: producer
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/job/resume:
    post:
      operationId: resumeJob
      summary: Answer a paused job; only an operator may send `set` or `merge`
      x-role: producer
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                answer: {$ref: "#/components/schemas/Value"}
                question: {type: string, description: A name from the job's record. Only its first question needs none.}
                set: {$ref: "#/components/schemas/Object"}
                merge: {$ref: "#/components/schemas/Object"}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/graphs/{graph}/{version}:
    get:
      operationId: getGraph
      summary: Get the nodes and edges of a graph, as a worker published them
      x-role: operator
      parameters:
        - {name: graph, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
        - {name: version, in: path, required: true, schema: {type: integer}}
      responses:
        "200":
          description: The graph's shape.
          content: {application/json: {schema: {$ref: "#/components/schemas/Shape"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues:
    get:
      operationId: listQueues
      summary: Count the jobs of every queue
      x-role: operator
      responses:
        "200":
          description: Every queue that has a consumer, a message or a worker.
          content:
            application/json:
              schema:
                type: object
                required: [items, more]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Queue"}}
                  more: {$ref: "#/components/schemas/More"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/{queue}/pause:
    post:
      operationId: pauseQueue
      summary: Stop a queue's deliveries until it is resumed
      x-role: operator
      parameters: [{$ref: "#/components/parameters/queuePath"}]
      responses:
        "200": {$ref: "#/components/responses/Queue"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/{queue}/resume:
    post:
      operationId: resumeQueue
      summary: Let a paused queue deliver again
      x-role: operator
      parameters: [{$ref: "#/components/parameters/queuePath"}]
      responses:
        "200": {$ref: "#/components/responses/Queue"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/workers:
    get:
      operationId: listWorkers
      summary: List the live workers
      x-role: operator
      responses:
        "200":
          description: The workers.
          content:
            application/json:
              schema:
                type: object
                required: [items, more]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Worker"}}
                  more: {$ref: "#/components/schemas/More"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/dead-letter:
    get:
      operationId: getDeadLetter
      summary: Get all that is known of one dead job, even if Redis has lost it
      x-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters:
    get:
      operationId: listDeadLetters
      summary: List dead letters, oldest first
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/graph"
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/node"
        - $ref: "#/components/parameters/class"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {$ref: "#/components/responses/Jobs"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/groups:
    get:
      operationId: groupDeadLetters
      summary: Group dead letters by graph, node, class and cause
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/graph"
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/node"
        - $ref: "#/components/parameters/class"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/since"
      responses:
        "200":
          description: The groups, the largest first.
          content:
            application/json:
              schema:
                type: object
                required: [items, more]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Group"}}
                  more: {$ref: "#/components/schemas/More"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/doubts:
    get:
      operationId: listDoubts
      summary: List the jobs that died with an effect in doubt, and their effects
      x-role: operator
      parameters: [{$ref: "#/components/parameters/limit"}]
      responses:
        "200": {$ref: "#/components/responses/Jobs"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/export:
    get:
      operationId: exportDeadLetters
      summary: Get dead letters with their checkpoints, as `cairn dlq export` writes them
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/graph"
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/node"
        - $ref: "#/components/parameters/class"
        - $ref: "#/components/parameters/group"
        - $ref: "#/components/parameters/since"
      responses:
        "200":
          description: One line a job. A failure part-way breaks the connection.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Object"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/preview:
    post:
      operationId: preview
      summary: Say what a replay would do, and change nothing
      x-role: operator
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Replay"}}}
      responses:
        "200": {$ref: "#/components/responses/Preview"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/replay:
    post:
      operationId: replay
      summary: Give dead jobs back to the workers
      x-role: operator
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Replay"}}}
      responses:
        "200": {$ref: "#/components/responses/Progress"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/resolve:
    post:
      operationId: resolve
      summary: Record the outcome of an effect in doubt
      x-role: operator
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Resolve"}}}
      responses:
        "200": {$ref: "#/components/responses/Progress"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/discard:
    post:
      operationId: discard
      summary: End dead jobs for good
      x-role: operator
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Discard"}}}
      responses:
        "200": {$ref: "#/components/responses/Progress"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/dependencies:
    get:
      operationId: listDependencies
      summary: List the dependencies that are in use or held
      x-role: operator
      responses:
        "200": {$ref: "#/components/responses/Dependencies"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dependencies/{name}/hold:
    post:
      operationId: holdDependency
      summary: Make every call to a dependency wait
      x-role: operator
      parameters: [{$ref: "#/components/parameters/dependency"}, {$ref: "#/components/parameters/per"}]
      responses:
        "200": {$ref: "#/components/responses/Dependencies"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dependencies/{name}/release:
    post:
      operationId: releaseDependency
      summary: Lift a hold, close the breaker and forget a Retry-After
      x-role: operator
      parameters: [{$ref: "#/components/parameters/dependency"}, {$ref: "#/components/parameters/per"}]
      responses:
        "200": {$ref: "#/components/responses/Dependencies"}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The producer's or the operator's token.}

  parameters:
    id: {name: id, in: query, required: true, description: The job's id., schema: {type: string}}
    graph: {name: graph, in: query, schema: {$ref: "#/components/schemas/Name"}}
    queue: {name: queue, in: query, schema: {$ref: "#/components/schemas/Name"}}
    node: {name: node, in: query, description: Where the job failed., schema: {type: string}}
    class: {name: class, in: query, description: The failure's class., schema: {type: string}}
    group: {name: group, in: query, description: A group's id., schema: {type: string}}
    since: {name: since, in: query, description: The earliest time of death., schema: {$ref: "#/components/schemas/Time"}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
    queuePath: {name: queue, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    dependency: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    per: {name: per, in: query, description: "One value of the dependency's `per`. Default: all.", schema: {type: string}}

  responses:
    Error:
      description: |
        400 a bad request, 401 no valid token, 403 not allowed, 404 unknown, 409 ruled out by the job's
        status, 413 too large, 429 the job stream is full, 503 NATS or Redis cannot be reached.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Health:
      description: It is.
      content: {application/json: {schema: {type: object, required: [status], properties: {status: {type: string, enum: [ok]}}}}}
    Job:
      description: The job's record.
      content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
    Jobs:
      description: Records without their input, state, output or history.
      content:
        application/json:
          schema:
            type: object
            required: [items, more]
            properties:
              items: {type: array, items: {$ref: "#/components/schemas/Job"}}
              more: {$ref: "#/components/schemas/More"}
    Preview:
      description: What a replay would do.
      content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}
    Progress:
      description: |
        JSON Lines, a few a second. The last is `finished`, and has `error` if the change was cut short.
        Closing the connection stops the change; sending the request again does the rest.
      content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Progress"}}}
    Queue:
      description: The queue as it is now.
      content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
    Dependencies:
      description: One item for each dependency and each value of its `per`.
      content:
        application/json:
          schema:
            type: object
            required: [items, more]
            properties:
              items: {type: array, items: {$ref: "#/components/schemas/Dependency"}}
              more: {$ref: "#/components/schemas/More"}

  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9_-]+$"}
    Names: {type: array, items: {type: string}}
    Time: {type: string, format: date-time}
    Value: {description: Any JSON value., nullable: true}
    Object: {type: object, additionalProperties: true}
    More: {type: boolean, description: Whether `limit` cut the list short.}
    Status: {type: string, enum: [queued, running, waiting, paused, succeeded, dead, cancelled, discarded]}
    Error:
      type: object
      required: [error, code]
      properties:
        error: {type: string}
        code: {type: string, description: The HTTP status.}
    Job:
      type: object
      description: Producers get none of the fields from `input` on.
      required: [id, graph, queue, status, failure]
      properties:
        id: {type: string}
        graph: {type: string}
        version: {type: integer}
        queue: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        input_digest: {type: string, description: Stands for the input that the job was enqueued with.}
        output: {$ref: "#/components/schemas/Value"}
        failure: {$ref: "#/components/schemas/Failure"}
        questions: {type: array, items: {$ref: "#/components/schemas/Question"}}
        enqueued_at: {$ref: "#/components/schemas/Time"}
        wakes_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
        input: {$ref: "#/components/schemas/Value"}
        input_bytes: {type: string, format: byte, description: The input if it was not JSON.}
        state: {$ref: "#/components/schemas/Object"}
        done: {$ref: "#/components/schemas/Names"}
        due: {$ref: "#/components/schemas/Names"}
        effects: {type: array, items: {$ref: "#/components/schemas/Effect"}}
        history: {type: array, items: {$ref: "#/components/schemas/Event"}}
        group: {type: string, description: On a dead letter.}
        checkpoint_missing: {type: boolean, description: On a dead letter whose job Redis has lost.}
    Failure:
      type: object
      nullable: true
      required: [class, message]
      properties:
        class: {type: string}
        node: {type: string}
        attempts: {type: integer}
        status: {type: integer, description: The HTTP status that the node met.}
        uncertain: {type: boolean, description: Whether an effect of the node may have happened.}
        message: {type: string}
        detail: {type: string, description: The raw error. Producers never get it.}
    Question:
      type: object
      required: [name, text, asked_at]
      properties:
        name: {type: string}
        text: {type: string}
        schema: {$ref: "#/components/schemas/Value"}
        asked_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    Effect:
      type: object
      required: [name, node, mode, key, state, status]
      properties:
        name: {type: string}
        node: {type: string}
        mode: {type: string}
        key: {type: string, description: As the provider saw it.}
        index: {type: integer, description: Of the fan-out's item.}
        state: {type: string, enum: [done, refused, uncertain]}
        status: {type: string, enum: [done, refused, uncertain, in_doubt], description: The state; in_doubt is uncertain and unsafe to repeat.}
        result: {$ref: "#/components/schemas/Value"}
        at: {$ref: "#/components/schemas/Time"}
    Event:
      type: object
      required: [kind, at]
      properties:
        kind: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        node: {type: string}
        attempt: {type: integer}
        class: {type: string}
        wait_ns: {type: integer, format: int64}
        took_ns: {type: integer, format: int64}
        status: {type: string}
        message: {type: string}
        by: {type: string}
        data: {$ref: "#/components/schemas/Value"}
    Shape:
      type: object
      required: [name, version, start, nodes, edges]
      properties:
        name: {type: string}
        version: {type: integer}
        start: {$ref: "#/components/schemas/Names"}
        nodes:
          type: array
          items:
            type: object
            required: [name]
            properties:
              name: {type: string}
              kind: {type: string}
              join: {type: boolean}
              each: {type: boolean}
              subgraph: {type: string}
        edges:
          type: array
          items:
            type: object
            required: [to, kind]
            properties:
              from: {type: string, description: Absent on the edge to the graph's own error handler.}
              to: {type: string}
              kind: {type: string, enum: [next, route, error]}
              label: {type: string}
    Queue:
      type: object
      required: [queue, queue_paused, ready, running, waiting, paused, dead, demand, workers, missing_graphs]
      properties:
        queue: {type: string}
        queue_paused: {type: boolean}
        ready: {type: integer}
        running: {type: integer}
        waiting: {type: integer}
        paused: {type: integer, description: Jobs that wait for an answer.}
        dead: {type: integer}
        demand: {type: integer}
        oldest_ready: {$ref: "#/components/schemas/Time"}
        workers: {type: integer}
        missing_graphs: {$ref: "#/components/schemas/Names"}
    Worker:
      type: object
      required: [id, queues, graphs, concurrency, seen]
      properties:
        id: {type: string}
        queues: {$ref: "#/components/schemas/Names"}
        graphs: {type: object, description: Versions by name., additionalProperties: {type: array, items: {type: integer}}}
        concurrency: {type: integer}
        seen: {$ref: "#/components/schemas/Time"}
    Dependency:
      type: object
      required: [name, state, failures, in_flight]
      properties:
        name: {type: string}
        per: {type: string}
        state: {type: string, enum: [closed, open, probing, throttled, held]}
        until: {$ref: "#/components/schemas/Time"}
        failures: {type: integer, description: In a row.}
        class: {type: string}
        in_flight: {type: integer}
        held_by: {type: string}
    Group:
      type: object
      required: [id, graph, node, class, count, first, last, example]
      properties:
        id: {type: string}
        graph: {type: string}
        node: {type: string}
        class: {type: string}
        count: {type: integer}
        first: {$ref: "#/components/schemas/Time"}
        last: {$ref: "#/components/schemas/Time"}
        example: {$ref: "#/components/schemas/Job"}
    Selection:
      type: object
      description: The dead letters that match every field. A change needs `ids`, a filter or `all`.
      properties:
        ids: {type: array, minItems: 1, items: {type: string}}
        all: {type: boolean}
        graph: {$ref: "#/components/schemas/Name"}
        queue: {$ref: "#/components/schemas/Name"}
        node: {type: string}
        class: {type: string}
        group: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        through: {type: integer, format: int64, description: From a preview. It leaves out the jobs that died after that.}
    Replay:
      type: object
      required: [select]
      properties:
        select: {$ref: "#/components/schemas/Selection"}
        set: {$ref: "#/components/schemas/Object"}
        merge: {$ref: "#/components/schemas/Object"}
        fresh: {type: boolean, description: "Begin again from the input under new keys, which repeats effects."}
        canary: {type: integer, minimum: 0, description: "Replay so many first, and the rest only if none dies again."}
        rate: {type: number, minimum: 0, description: "Jobs a second. Default: no limit."}
        halt_after: {type: integer, minimum: 0, description: Halt once so many have died again.}
    Resolve:
      type: object
      required: [select, outcome]
      properties:
        select: {$ref: "#/components/schemas/Selection"}
        outcome: {type: string, enum: [happened, did_not_happen]}
        result: {$ref: "#/components/schemas/Value"}
        effect: {type: string, description: "Its name, node or key, where a job has several to resolve."}
    Discard:
      type: object
      required: [select]
      properties:
        select: {$ref: "#/components/schemas/Selection"}
    Refusals:
      type: array
      description: Why jobs are left as they are, for the first 100.
      items: {type: object, required: [id, reason], properties: {id: {type: string}, reason: {type: string}}}
    Preview:
      type: object
      required: [selected, replayable, already, refused, nodes, effects, fresh_repeats, checkpoints_missing, through]
      properties:
        selected: {type: integer}
        replayable: {type: integer}
        already: {type: integer}
        refused: {type: integer}
        refusals: {$ref: "#/components/schemas/Refusals"}
        nodes:
          type: array
          description: The nodes that run first.
          items: {type: object, properties: {graph: {type: string}, node: {type: string}, count: {type: integer}}}
        effects:
          type: array
          description: The effects on record. A replay skips those that are done.
          items:
            type: object
            properties: {graph: {type: string}, node: {type: string}, name: {type: string}, status: {type: string}, count: {type: integer}}
        fresh_repeats: {type: integer, description: The effects that a fresh replay would repeat.}
        checkpoints_missing: {type: integer}
        through: {type: integer, format: int64}
    Progress:
      type: object
      required: [selected, done, already, refused, remaining, died_again, finished]
      properties:
        selected: {type: integer}
        done: {type: integer}
        already: {type: integer, description: Jobs that something else had moved on.}
        refused: {type: integer}
        refusals: {$ref: "#/components/schemas/Refusals"}
        remaining: {type: integer}
        canaries: {type: integer, description: Those that the replay is waiting for.}
        died_again: {type: integer}
        deaths: {type: array, description: The first 10., items: {$ref: "#/components/schemas/Job"}}
        finished: {type: boolean}
        halted: {type: boolean, description: Whether it stopped because jobs died again.}
        error: {type: string}
