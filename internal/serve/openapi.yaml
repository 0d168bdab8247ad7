openapi: 3.0.3
info:
  title: Cairn
  version: "1"
  description: |
    The API of `cairn serve`. `x-role` is the role that an operation needs;
    an operator may do all that a producer or a taker may. A parameter or field that is not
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
      summary: The jobs that workers could be busy with now, or the tasks that takers could, for an autoscaler
      security: []
      parameters:
        - {name: queue, in: query, description: "Names, separated by commas. Default: every queue.", schema: {type: string}}
        - {name: task, in: query, description: "Names of tasks, separated by commas, in place of `queue`.", schema: {type: string}}
      responses:
        "200":
          description: Ready, running and due jobs, or ready and running tasks. In an outage the answer is 503, never 0.
          content:
            application/json:
              schema:
                type: object
                required: [demand]
                properties:
                  demand: {type: integer}
                  tasks: {type: object, description: "With no parameter, each task's own demand.", additionalProperties: {type: integer}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/session:
    get:
      operationId: session
      summary: Say what the caller's token allows
      x-role: producer
      responses:
        "200":
          description: The caller's role, and whether the server asks for tokens.
          content:
            application/json:
              schema: {type: object, required: [role, tokens], properties: {role: {type: string, enum: [producer, operator]}, tokens: {type: boolean}}}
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
                priority: {$ref: "#/components/schemas/Priority"}
                version: {type: integer, description: "Of the graph. Default: the highest that a worker has."}
                not_before: {$ref: "#/components/schemas/Time"}
                deadline: {$ref: "#/components/schemas/Time"}
                labels: {$ref: "#/components/schemas/Labels"}
      responses:
        "202":
          description: JetStream has stored the job.
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listJobs
      summary: Find jobs, the latest to be enqueued first
      x-role: operator
      parameters:
        - {name: status, in: query, schema: {$ref: "#/components/schemas/Status"}}
        - $ref: "#/components/parameters/graph"
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/label"
        - {name: search, in: query, description: "A part of the id, in any case.", schema: {type: string}}
        - {name: since, in: query, description: The earliest time of enqueuing., schema: {$ref: "#/components/schemas/Time"}}
        - {name: until, in: query, description: The time before which the job was enqueued., schema: {$ref: "#/components/schemas/Time"}}
        - {name: asking, in: query, description: Only jobs with an open question., schema: {type: string, enum: ["true"]}}
        - {name: after, in: query, description: "A job's `cursor`, or the last page's `next`.", schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {$ref: "#/components/responses/Jobs"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/erase:
    post:
      operationId: erase
      summary: Remove jobs' data; their ids and keys still deduplicate
      x-role: operator
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, description: One of the two., properties: {ids: {$ref: "#/components/schemas/Names"}, labels: {$ref: "#/components/schemas/Labels"}}}
      responses:
        "200": {$ref: "#/components/responses/Progress"}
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
  /api/v1/job/events:
    get:
      operationId: watchJob
      summary: Stream a job's events so far, and then as they happen, until it has ended
      x-role: producer
      parameters:
        - $ref: "#/components/parameters/id"
        - {name: Last-Event-ID, in: header, description: The id of the last event that the reader has., schema: {type: string}}
        - {name: after, in: query, description: "The same, for a reader that cannot set a header.", schema: {type: string}}
      responses:
        "200":
          description: |
            Server-sent events with no name. Each has an `id`, and an `Event` as its `data`. The stream waits for a job that
            no worker has seen, and stays open through a pause. If it closes before `job_ended`, ask again with the last id.
          content: {text/event-stream: {schema: {type: string}}}
        "204": {description: The last id was that of the job's end.}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/job/cancel:
    post:
      operationId: cancelJob
      summary: End a job for good once its work is undone, or keep it from starting
      x-role: producer
      parameters:
        - $ref: "#/components/parameters/id"
        - {name: undo, in: query, description: "With false, which needs an operator, its work stands.", schema: {type: boolean, default: true}}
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

  /api/v1/tasks/take:
    post:
      operationId: takeTasks
      summary: Take the oldest ready tasks of a name, waiting for the first
      description: Ask for no more than you can start at once, since each one's lease and time limit begin here.
      x-role: taker
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/Name"}
                max: {type: integer, minimum: 1, maximum: 1000, default: 1}
                wait: {type: string, default: 20s, description: From 0s to 5m.}
      responses:
        "200":
          description: The tasks. There are none if the wait is over, or the server is stopping.
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/TakenTask"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tasks/beat:
    post:
      operationId: beatTask
      summary: Keep a task for another lease, and report its progress
      description: Send one every `beat_ms`. A progress that is refused, with 400 or 413, still renews the lease.
      x-role: taker
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [token]
              properties:
                token: {type: string}
                progress: {$ref: "#/components/schemas/TaskProgress"}
      responses:
        "200":
          description: Whether to go on.
          content:
            application/json:
              schema:
                type: object
                required: [stop]
                properties:
                  stop: {type: boolean, description: "The task is cancelled, has timed out or is someone else's. Stop the work, and then finish it all the same."}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tasks/finish:
    post:
      operationId: finishTask
      summary: End a task with exactly one of `result`, `error` and `unstarted`
      x-role: taker
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [token]
              properties:
                token: {type: string}
                result: {description: "Any JSON value, up to the graph's limit on its state: 16 MiB by default.", nullable: true}
                error:
                  type: object
                  nullable: true
                  properties:
                    class: {type: string, enum: [transient, rate_limited, timeout, invalid, auth, quota, wedged, conflict, expired, error], default: error}
                    message: {type: string, description: Only operators see it.}
                    retry_after_ms: {type: number, minimum: 0}
                    outcome:
                      type: string
                      enum: [did_not_happen, may_have_happened]
                      description: By default nothing has happened after rate_limited, invalid, auth and quota, and something may have after any other class.
                unstarted: {type: boolean, description: Gives back a task whose work never began. It must have had no beat.}
                progress: {$ref: "#/components/schemas/TaskProgress"}
      responses:
        "200":
          description: It is stored. A repeat within an hour gets the same answer, and changes nothing.
          content: {application/json: {schema: {type: object}}}
        "409":
          description: The token is stale, and the outcome is dropped.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default:
          description: After 400 or 413 the task is still the taker's, to finish with an error. After 503, keep beating and send it again.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  /api/v1/tasks:
    get:
      operationId: listTasks
      summary: Count the tasks of each name that jobs offer or takers ask for
      x-role: operator
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema: {type: object, required: [items, more], properties: {items: {type: array, items: {$ref: "#/components/schemas/Task"}}, more: {type: boolean}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/signals:
    post:
      operationId: sendSignal
      summary: Send a signal to whichever job waits for its name and key, now or later
      x-role: producer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, key]
              properties:
                name: {$ref: "#/components/schemas/Name"}
                key: {oneOf: [{type: string}, {type: number}]}
                data: {$ref: "#/components/schemas/Value"}
                id: {oneOf: [{type: string}, {type: number}], description: "With an id the request is safe to repeat: it counts once. Default: random."}
      responses:
        "202":
          description: JetStream has stored the signal.
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listSignals
      summary: List the signals that nobody has read, the oldest first
      x-role: operator
      parameters:
        - {name: name, in: query, schema: {type: string}}
        - {name: key, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The signals.
          content:
            application/json:
              schema:
                type: object
                required: [items, more]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Signal"}}, more: {$ref: "#/components/schemas/More"}}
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
  /api/v1/tenants:
    get:
      operationId: listTenants
      summary: Count each tenant's ready and running jobs
      x-role: operator
      parameters: [{$ref: "#/components/parameters/queue"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: The busiest first.
          content:
            application/json:
              schema:
                type: object
                required: [items, more]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Tenant"}}, more: {$ref: "#/components/schemas/More"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/lines:
    get:
      operationId: listLines
      summary: List the lines that are blocked or have jobs waiting
      x-role: operator
      parameters: [{$ref: "#/components/parameters/graph"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: The blocked first, and then the longest, without `next`.
          content:
            application/json:
              schema:
                type: object
                required: [items, more]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Line"}}, more: {$ref: "#/components/schemas/More"}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/line:
    get:
      operationId: getLine
      summary: Get the jobs of one order key, in the order in which they run
      x-role: operator
      parameters:
        - {name: graph, in: query, required: true, schema: {$ref: "#/components/schemas/Name"}}
        - {name: key, in: query, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The line, which may be empty.
          content: {application/json: {schema: {$ref: "#/components/schemas/Line"}}}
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

  /api/v1/schedules:
    get:
      operationId: listSchedules
      summary: List schedules by name
      x-role: operator
      parameters:
        - $ref: "#/components/parameters/graph"
        - {name: search, in: query, description: "A part of the name, in any case.", schema: {type: string}}
        - {name: failing, in: query, description: Only those that have stopped succeeding., schema: {type: boolean}}
        - {name: after, in: query, description: The last name of the page before., schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: Each has one of `next` and of `runs`, and neither `input` nor `skipped`.
          content:
            application/json:
              schema:
                type: object
                required: [items, more]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Schedule"}}, more: {$ref: "#/components/schemas/More"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createSchedule
      summary: Create a schedule; the request is safe to repeat
      x-role: operator
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, graph]
              properties:
                name: {type: string, description: Up to 200 bytes with no slash.}
                graph: {$ref: "#/components/schemas/Name"}
                input: {$ref: "#/components/schemas/Object"}
                cron: {type: string, description: "Five fields. Give this or `every`."}
                zone: {type: string, default: UTC}
                every: {type: string, description: "Such as 10m, from 1s."}
                jitter: {type: string}
                overlap: {type: string, enum: [skip, queue, allow], default: skip}
                catch_up: {type: string, enum: [latest, all, none], default: latest}
                queue: {$ref: "#/components/schemas/Name"}
                priority: {$ref: "#/components/schemas/Priority"}
                replace: {type: boolean, description: "Change the schedule of that name. Without it, other settings get 409."}
      responses:
        "200": {$ref: "#/components/responses/Schedule"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/schedule:
    get:
      operationId: getSchedule
      summary: Get a schedule's next times, its runs, and the times that it skipped
      x-role: operator
      parameters: [{$ref: "#/components/parameters/schedule"}]
      responses:
        "200": {$ref: "#/components/responses/Schedule"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/schedule/delete:
    post:
      operationId: deleteSchedule
      summary: Forget a schedule; a run that has started goes on
      x-role: operator
      parameters: [{$ref: "#/components/parameters/schedule"}]
      responses:
        "200":
          description: It is gone.
          content: {application/json: {schema: {type: object, required: [name], properties: {name: {type: string}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/schedule/pause:
    post:
      operationId: pauseSchedule
      summary: Skip a schedule's times until it is resumed
      x-role: operator
      parameters: [{$ref: "#/components/parameters/schedule"}]
      responses:
        "200": {$ref: "#/components/responses/Schedule"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/schedule/resume:
    post:
      operationId: resumeSchedule
      summary: Let a schedule go on from its next time
      x-role: operator
      parameters: [{$ref: "#/components/parameters/schedule"}]
      responses:
        "200": {$ref: "#/components/responses/Schedule"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/schedule/run:
    post:
      operationId: runSchedule
      summary: Start one more run now
      x-role: operator
      parameters: [{$ref: "#/components/parameters/schedule"}]
      responses:
        "200":
          description: The run.
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/schedule/backfill:
    post:
      operationId: backfillSchedule
      summary: Run the past times that have had no run
      x-role: operator
      parameters: [{$ref: "#/components/parameters/schedule"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [from]
              properties:
                from: {$ref: "#/components/schemas/Time"}
                to: {type: string, format: date-time, description: "Included, as `from` is. Default: now."}
                again: {type: boolean, description: "Also run the times that have had a run, as new jobs whose effects are repeated."}
                dry_run: {type: boolean}
      responses:
        "200":
          description: The runs, and the number of times that were passed over.
          content:
            application/json:
              schema:
                type: object
                required: [runs, already_fired]
                properties: {runs: {type: array, items: {$ref: "#/components/schemas/Run"}}, already_fired: {type: integer}}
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
        - $ref: "#/components/parameters/label"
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
        - $ref: "#/components/parameters/label"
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
      summary: List the dead jobs with a call that may have happened, or with a result that an operator gave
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
        - $ref: "#/components/parameters/label"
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
      summary: Start a rollout, which gives dead jobs back to the workers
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

  /api/v1/rollouts:
    get:
      operationId: listRollouts
      summary: List the replays that go on and the 50 that ended last
      x-role: operator
      responses:
        "200":
          description: The rollouts, the newest first, without `deaths` and `awaited`.
          content:
            application/json:
              schema:
                type: object
                required: [items, more]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Rollout"}}
                  more: {$ref: "#/components/schemas/More"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/rollouts/{id}:
    get:
      operationId: getRollout
      summary: Get one replay, with its first deaths and the jobs that it waits for
      x-role: operator
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {$ref: "#/components/responses/Rollout"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/rollouts/{id}/stop:
    post:
      operationId: stopRollout
      summary: Make a replay hand over no more jobs
      x-role: operator
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {$ref: "#/components/responses/Rollout"}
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
      summary: Lift a hold, close the breaker, forget a Retry-After and wake the jobs that wait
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
    label: {name: label, in: query, description: KEY=VALUE. A job must have all that are given., schema: {type: array, items: {type: string}}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
    schedule: {name: name, in: query, required: true, description: "The schedule's name, which is GRAPH/NAME for a declared one.", schema: {type: string}}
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
              next: {type: string, description: "In a search with more, the `after` of its next page."}
              unsearched: {type: string, description: A sentence about the jobs that a search may have passed over.}
    Schedule:
      description: The schedule as it is now.
      content: {application/json: {schema: {$ref: "#/components/schemas/Schedule"}}}
    Rollout:
      description: The rollout as it is now.
      content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}
    Preview:
      description: What a replay would do.
      content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}
    Progress:
      description: |
        JSON Lines, a few a second. The last is `finished`, and has `error` if the change was cut short.
        A replay's rollout goes on when the connection closes. Any other change stops, and sending the request again does the rest.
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
              woken: {type: integer, description: The jobs that a release has woken.}
              more: {$ref: "#/components/schemas/More"}

  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9_-]+$"}
    Names: {type: array, items: {type: string}}
    Time: {type: string, format: date-time}
    Value: {description: Any JSON value., nullable: true}
    Object: {type: object, additionalProperties: true}
    Labels: {type: object, additionalProperties: {type: string}}
    More: {type: boolean, description: Whether `limit` cut the list short.}
    Status: {type: string, enum: [queued, running, waiting, paused, succeeded, dead, cancelled, discarded, undone, skipped]}
    Priority: {type: string, enum: [high, normal, low], default: normal}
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
        priority: {$ref: "#/components/schemas/Priority"}
        skipped_for: {type: string, description: The job that stands for one that was skipped.}
        schedule: {type: string, description: The schedule that started it.}
        scheduled_at: {$ref: "#/components/schemas/Time"}
        undoing: {type: string, enum: [cancelled, discarded, undone], description: "While it undoes its work, the status in which it then ends."}
        input_digest: {type: string, description: Stands for the input that the job was enqueued with.}
        output: {$ref: "#/components/schemas/Value"}
        output_size: {type: integer, description: "Only over NATS, in place of an output that does not fit in a message."}
        failure: {$ref: "#/components/schemas/Failure"}
        questions: {type: array, items: {$ref: "#/components/schemas/Question"}}
        enqueued_at: {$ref: "#/components/schemas/Time"}
        wakes_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
        erased_at: {$ref: "#/components/schemas/Time"}
        input: {$ref: "#/components/schemas/Value"}
        input_start: {type: string, description: The first 8 KiB of a finished job's input that was larger.}
        input_size: {type: integer, description: The bytes of that input.}
        labels: {$ref: "#/components/schemas/Labels"}
        order_key: {type: string}
        tenant: {type: string}
        input_bytes: {type: string, format: byte, description: The input if it was not JSON.}
        state: {$ref: "#/components/schemas/Object"}
        done: {$ref: "#/components/schemas/Names"}
        due: {$ref: "#/components/schemas/Names"}
        effects: {type: array, items: {$ref: "#/components/schemas/Effect"}}
        history: {type: array, items: {$ref: "#/components/schemas/Event"}}
        history_cut: {type: boolean, description: "Whether earlier events are lost, except for what people did."}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        waits: {type: array, items: {$ref: "#/components/schemas/Wait"}}
        undos: {type: array, description: In the order in which they run., items: {$ref: "#/components/schemas/Undo"}}
        parent: {type: string, description: The job whose node enqueued it.}
        children: {$ref: "#/components/schemas/Names"}
        steps: {type: array, description: "With `keep: steps`.", items: {$ref: "#/components/schemas/Step"}}
        usage:
          type: object
          description: What the job's calls to models were billed for, by model.
          additionalProperties:
            type: object
            required: [calls, input, output, total, cached, cache_written]
            additionalProperties: false
            properties:
              calls: {type: integer}
              unreported: {type: integer, description: The calls that ended before the provider gave their tokens.}
              input: {type: integer}
              output: {type: integer}
              total: {type: integer}
              cached: {type: integer, description: The part of the input that was read from the provider's cache.}
              cache_written: {type: integer, description: The part of the input that was written to it.}
        steps_cut: {type: boolean, description: Whether earlier steps are lost.}
        cursor: {type: string, description: In a search.}
        group: {type: string, description: On a dead letter.}
        checkpoint_missing: {type: boolean, description: On a dead letter whose job Redis has lost.}
    Node:
      type: object
      required: [name, state]
      properties:
        name: {type: string}
        state: {type: string, enum: [done, failed, running, waiting, paused, next, stopped, not_yet, not_taken, unknown]}
        visits: {type: integer, description: Those that have ended.}
        items: {type: object, description: Of a fan-out., properties: {total: {type: integer}, done: {type: integer}, failed: {type: integer}}}
        gone: {type: boolean, description: Whether a deploy has since taken it out of the graph.}
    Wait:
      type: object
      required: [reason]
      properties:
        node: {type: string, description: "The task, such as price[3]. Absent if the job as a whole waits."}
        reason: {type: string, enum: [retry, sleep, signal, task, dependency, business_key, open_call, outage, delay, missing_graph, dead_letter, queue_paused, no_worker, line, debounce, slot]}
        until: {$ref: "#/components/schemas/Time"}
        signals: {$ref: "#/components/schemas/Names"}
        key: {type: string, description: "Of those signals, or of its line; or its task's idempotency key."}
        task: {type: string, description: The name that takers ask for.}
        taken_at: {$ref: "#/components/schemas/Time"}
        progress: {$ref: "#/components/schemas/Value"}
        behind: {type: string, description: The job that has the turn in its line.}
        blocked: {type: boolean, description: Whether that job is dead.}
        dependency: {type: string}
        per: {type: string}
        attempt: {type: integer}
        class: {type: string}
        message: {type: string}
    Undo:
      type: object
      required: [node, undo, state]
      properties:
        node: {type: string, description: The task whose work it takes back.}
        undo: {type: string}
        state: {type: string, enum: [pending, unsettled, done, uncertain, left]}
        graph: {type: string, description: In a preview.}
        count: {type: integer, description: In a preview.}
    Signal:
      type: object
      required: [name, key, id, data, sent_at]
      properties:
        name: {type: string}
        key: {type: string}
        id: {type: string}
        data: {$ref: "#/components/schemas/Value"}
        sent_at: {$ref: "#/components/schemas/Time"}
        expires_at: {type: string, format: date-time, description: Absent while it is still in NATS.}
    Step:
      type: object
      description: One try of a node. A value with a `size` was too large, and is a string with its start.
      required: [node, attempt, at]
      properties:
        node: {type: string}
        attempt: {type: integer}
        at: {$ref: "#/components/schemas/Time"}
        calls:
          type: array
          items: {type: object, properties: {kind: {type: string}, sent: {$ref: "#/components/schemas/Value"}, size: {type: integer}}}
        writes:
          type: array
          items: {type: object, properties: {field: {type: string}, op: {type: string}, value: {$ref: "#/components/schemas/Value"}, size: {type: integer}}}
        error: {type: string}
        left_out: {type: integer, description: The calls and writes for which it had no room.}
    Failure:
      type: object
      nullable: true
      required: [class, message]
      properties:
        class: {type: string}
        node: {type: string}
        index: {type: integer, description: Of the item that failed its fan-out.}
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
        arguments: {type: string, description: "The first KiB of those of an agent's tool call, while it is uncertain and the job is unfinished or dead."}
        result_size: {type: integer, description: "The bytes of a result that went when its step ended, since it was over 4 KiB."}
        erased: {type: boolean, description: Whether its business key's result has been erased.}
        child: {type: string, description: The id of the job that it enqueues.}
        correctable: {type: boolean, description: "Whether an operator gave or erased the result, and may give another."}
        id: {type: string, description: "In a preview, the job's."}
    Event:
      type: object
      required: [kind, at]
      properties:
        kind: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        id: {type: string, description: "The job's, in a stream."}
        graph: {type: string}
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
              was: {$ref: "#/components/schemas/Names"}
              kind: {type: string}
              join: {type: boolean}
              each: {type: boolean}
              subgraph: {type: string}
        dependencies: {$ref: "#/components/schemas/Names"}
        secret: {$ref: "#/components/schemas/Names"}
        edges:
          type: array
          items:
            type: object
            required: [to, kind]
            properties:
              from: {type: string, description: Absent on the edge to the graph's own error handler.}
              to: {type: string}
              kind: {type: string, enum: [next, route, error, undo]}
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
        ready_high: {type: integer, description: Among the ready.}
        ready_low: {type: integer, description: Among the ready.}
        in_line: {type: integer, description: "Among the waiting, those behind an earlier job of their key."}
        blocked_lines: {type: integer, description: Those that a dead job holds.}
        backlog_bytes: {type: integer, format: int64, description: "The size of the jobs that wait in Redis for their first turn, in the priority with the most."}
        demand: {type: integer}
        oldest_ready: {$ref: "#/components/schemas/Time"}
        workers: {type: integer}
        missing_graphs: {$ref: "#/components/schemas/Names"}
    TakenTask:
      type: object
      required: [token, job, node, input, key, attempt, beat_ms, progress]
      properties:
        token: {type: string, description: For this take's beats and its finish.}
        job: {type: string, description: The job's id.}
        node: {type: string}
        input: {$ref: "#/components/schemas/Value"}
        key: {type: string, description: "The idempotency key, which is the same for every taker and attempt."}
        attempt: {type: integer, description: From 1. A taker's death does not raise it.}
        beat_ms: {type: integer, description: A third of the lease.}
        timeout_ms: {type: integer, description: "The time limit from now, if the node has one."}
        progress: {description: "The last that a taker reported, to resume from, or null.", nullable: true}
        traceparent: {type: string}
    TaskProgress: {description: "Any JSON value up to 64 KiB. With none, or null, the last one stands.", nullable: true}
    Task:
      type: object
      required: [task, ready, running, held, demand]
      properties:
        task: {type: string}
        ready: {type: integer}
        running: {type: integer}
        held: {type: integer, description: Those that their dependency holds back.}
        demand: {type: integer}
        oldest_ready: {$ref: "#/components/schemas/Time"}
        asked_at: {$ref: "#/components/schemas/Time"}
    Tenant:
      type: object
      required: [queue, tenant, ready, running]
      properties:
        queue: {type: string}
        tenant: {type: string, description: Empty for the jobs that have none.}
        ready: {type: integer}
        running: {type: integer}
    Line:
      type: object
      required: [graph, key, holder, status, waiting]
      properties:
        graph: {type: string}
        key: {type: string}
        holder: {type: string, description: The job that has the turn. Empty if the line is.}
        status: {type: string, description: That job's.}
        waiting: {type: integer, description: The jobs behind it.}
        next: {$ref: "#/components/schemas/Names"}
        blocked_since: {type: string, format: date-time, description: While the holder is dead.}
    Schedule:
      type: object
      required: [name, graph, status, failing, overlap, catch_up, queue, priority, created_at, next, waiting, runs]
      properties:
        name: {type: string}
        graph: {type: string}
        status: {type: string, enum: [active, paused, removed]}
        paused_by: {type: string}
        failing: {type: boolean, description: "Whether its last run died, or two times have come with no run succeeding."}
        cron: {type: string}
        zone: {type: string}
        every: {type: string}
        jitter: {type: string}
        overlap: {type: string}
        catch_up: {type: string}
        queue: {type: string}
        priority: {$ref: "#/components/schemas/Priority"}
        input: {type: object, additionalProperties: true, description: Absent while no worker has said which of its fields are secret.}
        created_at: {$ref: "#/components/schemas/Time"}
        last_success_at: {$ref: "#/components/schemas/Time"}
        next: {type: array, items: {$ref: "#/components/schemas/Time"}}
        waiting: {type: integer, description: The runs that have yet to start.}
        runs: {type: array, description: The latest first., items: {$ref: "#/components/schemas/Run"}}
        skipped:
          type: array
          description: Stretches of times that got no run, the latest first.
          items:
            type: object
            required: [from, to, count, reason]
            properties:
              from: {$ref: "#/components/schemas/Time"}
              to: {$ref: "#/components/schemas/Time"}
              count: {type: integer, format: int64}
              reason: {type: string, enum: [overlap, missed, paused, removed, changed]}
              job: {type: string, description: The run that they overlapped.}
    Run:
      type: object
      required: [id, scheduled_at, status]
      properties:
        id: {type: string, description: Its job's.}
        scheduled_at: {$ref: "#/components/schemas/Time"}
        status: {type: string, description: "pending, started, the status in which its job ended or died, or unknown."}
        cause: {type: string, enum: [catch_up, backfill, run]}
        ended_at: {$ref: "#/components/schemas/Time"}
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
        warning: {type: string, description: On a hold that may be misspelt.}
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
        labels: {$ref: "#/components/schemas/Labels"}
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
        at_once: {type: boolean, description: Do not wait for jobs to get past the place where they died.}
        detach: {type: boolean, description: Answer as soon as the rollout is stored.}
    Resolve:
      type: object
      required: [select, outcome]
      properties:
        select: {$ref: "#/components/schemas/Selection"}
        outcome: {type: string, enum: [happened, did_not_happen]}
        result: {$ref: "#/components/schemas/Value"}
        effect: {type: string, description: "Its name, node or key, where a job has several to resolve."}
        correct: {type: boolean, description: Replace a result that somebody else gave.}
    Discard:
      type: object
      required: [select]
      properties:
        select: {$ref: "#/components/schemas/Selection"}
        undo: {type: boolean, description: Whether workers undo the jobs first. A job with work to undo is refused without it.}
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
        undos: {type: array, description: Those that the jobs have yet to run., items: {$ref: "#/components/schemas/Undo"}}
        with_undos: {type: integer, description: The jobs that have any.}
        undoing: {type: integer, description: "The jobs that are being undone already, which a replay goes on with."}
        fresh_repeats: {type: integer, description: The effects that a fresh replay would repeat.}
        checkpoints_missing: {type: integer}
        merged: {type: integer, description: The jobs that have had some of this merge from an earlier replay.}
        uncertain: {type: integer, description: The jobs with a call that may have happened.}
        calls: {type: array, description: The first 10 such calls., items: {$ref: "#/components/schemas/Effect"}}
        groups: {type: array, description: The three largest., items: {$ref: "#/components/schemas/Group"}}
        more_groups: {type: integer}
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
        rollout: {type: string, description: A replay's id.}
        succeeded: {type: integer}
        running: {type: integer, description: "Replayed jobs that run, wait or are paused."}
        died_again: {type: integer}
        undone: {type: integer, description: Replayed jobs that have finished their undos.}
        ended: {type: integer, description: "Replayed jobs that were cancelled, or expired unseen."}
        deaths: {type: array, description: The first 10., items: {$ref: "#/components/schemas/Job"}}
        canaries: {type: integer, description: The jobs that must get further before more follow.}
        awaited: {type: array, description: The first 5 of those., items: {$ref: "#/components/schemas/Job"}}
        uncertain: {type: integer, description: Discarded jobs with a call that may have happened.}
        unsearched: {type: integer, description: "Jobs that an erasure by label could not judge, since no worker has given them their graphs' labels yet."}
        results: {type: integer, description: Erased results of business keys.}
        undoing: {type: integer, description: "Jobs that workers now undo, and discard after that."}
        finished: {type: boolean}
        halted: {type: boolean, description: "Whether a replay ended early: jobs died again, or someone stopped it."}
        error: {type: string}
    Rollout:
      type: object
      required: [id, state, select, started_at, changed_at, selected, done, remaining, succeeded, running, died_again]
      properties:
        id: {type: string}
        state: {type: string, enum: [replaying, settling, finished, halted, stopped]}
        reason: {type: string, description: "Why it was halted, who stopped it, or the error that keeps it from going on."}
        by: {type: string}
        select: {$ref: "#/components/schemas/Selection"}
        fresh: {type: boolean}
        edits: {$ref: "#/components/schemas/Names"}
        started_at: {$ref: "#/components/schemas/Time"}
        changed_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
        selected: {type: integer}
        done: {type: integer}
        already: {type: integer, description: Jobs that something else had moved on.}
        refused: {type: integer}
        refusals: {$ref: "#/components/schemas/Refusals"}
        remaining: {type: integer}
        rollout: {type: string, description: A replay's id.}
        succeeded: {type: integer}
        running: {type: integer, description: "Replayed jobs that run, wait or are paused."}
        died_again: {type: integer}
        undone: {type: integer, description: Replayed jobs that have finished their undos.}
        ended: {type: integer, description: "Replayed jobs that were cancelled, or expired unseen."}
        deaths: {type: array, description: The first 10., items: {$ref: "#/components/schemas/Job"}}
        canaries: {type: integer, description: The jobs that must get further before more follow.}
        awaited: {type: array, description: The first 5 of those., items: {$ref: "#/components/schemas/Job"}}
