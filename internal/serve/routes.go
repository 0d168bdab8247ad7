package serve

import (
	"context"
	"embed"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cairn/cairn/internal/telemetry/metrics"
)

//go:embed page openapi.yaml
var files embed.FS

const (
	// requestLimit bounds the work of an ordinary request.
	requestLimit = 20 * time.Second
	// writeLimit is how long a client may take over one response, or one line of a stream.
	writeLimit = 30 * time.Second
)

// route is one operation of openapi.yaml.
type route struct {
	pattern string
	// need is the role. A noRole's route is for probes, which come under any Host.
	need role
	// query lists the parameters. Others are refused: a misspelt filter must not select more.
	query  string
	handle func(*call) error
	// long routes set their own time limit, and end when the server stops.
	long bool
	// nats routes fail at once in its outage. The client would hold them until their time ran out.
	nats bool
}

func (s *Server) routes() []route {
	return []route{
		{pattern: "GET /healthz", handle: s.live},
		{pattern: "GET /readyz", handle: s.ready},
		{pattern: "GET /demand", query: "queue task", handle: s.demand},

		{pattern: "GET /api/v1/session", need: producerRole, handle: s.session},
		{pattern: "POST /api/v1/jobs", need: producerRole, handle: s.enqueue, nats: true},
		{pattern: "GET /api/v1/job", need: producerRole, query: "id", handle: s.get},
		{pattern: "GET /api/v1/job/wait", need: producerRole, query: "id timeout", handle: s.wait, long: true},
		{pattern: eventsRoute, need: producerRole, query: "id after", handle: s.events, long: true, nats: true},
		{pattern: "POST /api/v1/job/cancel", need: producerRole, query: "id undo", handle: s.cancel},
		{pattern: "POST /api/v1/job/resume", need: producerRole, query: "id", handle: s.resume},

		{pattern: "POST /api/v1/signals", need: producerRole, handle: s.sendSignal, nats: true},

		{pattern: "POST /api/v1/tasks/take", need: takerRole, handle: s.take, long: true},
		{pattern: "POST /api/v1/tasks/beat", need: takerRole, handle: s.beat},
		{pattern: "POST /api/v1/tasks/finish", need: takerRole, handle: s.finish},

		{pattern: "GET /api/v1/tasks", need: operatorRole, handle: s.tasks},
		{pattern: "GET /api/v1/signals", need: operatorRole, query: "name key limit", handle: s.listSignals, nats: true},
		{pattern: "GET /api/v1/jobs", need: operatorRole, query: "status graph queue label search since until asking after limit", handle: s.list, nats: true},
		{pattern: "POST /api/v1/jobs/erase", need: operatorRole, handle: s.erase, nats: true, long: true},
		{pattern: "GET /api/v1/graphs/{graph}/{version}", need: operatorRole, handle: s.shape},
		{pattern: "GET /api/v1/queues", need: operatorRole, handle: s.queues, nats: true},
		{pattern: "POST /api/v1/queues/{queue}/pause", need: operatorRole, handle: s.switchQueue("paused", s.operator.PauseQueue), nats: true},
		{pattern: "POST /api/v1/queues/{queue}/resume", need: operatorRole, handle: s.switchQueue("resumed", s.operator.ResumeQueue), nats: true},
		{pattern: "GET /api/v1/tenants", need: operatorRole, query: "queue limit", handle: s.tenants},
		{pattern: "GET /api/v1/lines", need: operatorRole, query: "graph limit", handle: s.lines},
		{pattern: "GET /api/v1/line", need: operatorRole, query: "graph key limit", handle: s.line},
		{pattern: "GET /api/v1/workers", need: operatorRole, handle: s.workers},

		{pattern: "GET /api/v1/schedules", need: operatorRole, query: "graph search failing after limit", handle: s.listSchedules},
		{pattern: "POST /api/v1/schedules", need: operatorRole, handle: s.createSchedule},
		{pattern: "GET /api/v1/schedule", need: operatorRole, query: "name", handle: s.showSchedule},
		{pattern: "POST /api/v1/schedule/delete", need: operatorRole, query: "name", handle: s.deleteSchedule},
		{pattern: "POST /api/v1/schedule/pause", need: operatorRole, query: "name", handle: s.pauseSchedule},
		{pattern: "POST /api/v1/schedule/resume", need: operatorRole, query: "name", handle: s.resumeSchedule},
		{pattern: "POST /api/v1/schedule/run", need: operatorRole, query: "name", handle: s.runSchedule, nats: true},
		{pattern: "POST /api/v1/schedule/backfill", need: operatorRole, query: "name", handle: s.backfill, nats: true},

		{pattern: "GET /api/v1/dead-letter", need: operatorRole, query: "id", handle: s.showDead, nats: true},
		{pattern: "GET /api/v1/dead-letters", need: operatorRole, query: selectors + " limit", handle: selecting(s.listDead), nats: true},
		{pattern: "GET /api/v1/dead-letters/groups", need: operatorRole, query: selectors, handle: selecting(s.groups), nats: true},
		{pattern: "GET /api/v1/dead-letters/doubts", need: operatorRole, query: "limit", handle: s.doubts, nats: true},
		{pattern: "GET /api/v1/dead-letters/export", need: operatorRole, query: selectors, handle: selecting(s.export), nats: true, long: true},
		{pattern: "POST /api/v1/dead-letters/preview", need: operatorRole, handle: s.preview, nats: true, long: true},
		{pattern: "POST /api/v1/dead-letters/replay", need: operatorRole, handle: s.replay, nats: true, long: true},
		{pattern: "POST /api/v1/dead-letters/resolve", need: operatorRole, handle: s.resolve, nats: true, long: true},
		{pattern: "POST /api/v1/dead-letters/discard", need: operatorRole, handle: s.discard, nats: true, long: true},

		{pattern: "GET /api/v1/rollouts", need: operatorRole, handle: s.rollouts},
		{pattern: "GET /api/v1/rollouts/{id}", need: operatorRole, handle: s.rollout, nats: true},
		{pattern: "POST /api/v1/rollouts/{id}/stop", need: operatorRole, handle: s.stopRollout},
		{pattern: "GET /api/v1/dependencies", need: operatorRole, handle: s.dependencies},
		{pattern: "POST /api/v1/dependencies/{name}/hold", need: operatorRole, query: "per", handle: s.hold},
		{pattern: "POST /api/v1/dependencies/{name}/release", need: operatorRole, query: "per", handle: s.release, long: true},
	}
}

func (s *Server) handler() http.Handler {
	open, guarded := http.NewServeMux(), http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range s.routes() {
		if r.need == noRole {
			open.Handle(r.pattern, s.serve(r))
			continue
		}
		guarded.Handle(r.pattern, s.serve(r))
		method, path, _ := strings.Cut(r.pattern, " ")
		methods[path] = append(methods[path], method)
	}
	// The mux's own 404 and 405 are plain text, and clients of the API expect JSON.
	for path, allowed := range methods {
		guarded.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			refuse(http.StatusMethodNotAllowed, "use %s here, not %.20s", strings.Join(allowed, " or "), r.Method).write(w)
		})
	}
	guarded.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(http.StatusNotFound, "no such route; /openapi.yaml lists them").write(w)
	})
	guarded.Handle("GET /{$}", file("page/index.html"))
	guarded.Handle("GET /openapi.yaml", file("openapi.yaml"))
	assets, _ := fs.Glob(files, "page/*") // the pattern is well formed
	for _, name := range assets {
		guarded.Handle("GET /"+name, file(name))
	}
	open.Handle("GET /metrics", metrics.NewFleet(s.operator, s.deps, s.signals, func(err error) {
		s.outageLog.Warn().Err(err).Msg("cannot read the fleet's metrics")
	}))
	open.Handle("/", s.config.Access.guard(guarded))
	return withPolicy(open)
}

func (s *Server) serve(r route) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		if r.long {
			defer context.AfterFunc(s.stopping, cancel)()
		} else {
			ctx, cancel = context.WithTimeout(ctx, requestLimit)
			defer cancel()
		}
		c := &call{ctx: ctx, w: w, request: request}
		err := s.answer(c, r)
		if err == nil {
			return
		}
		if p := s.explain(c, err); p.status == http.StatusServiceUnavailable && r.pattern == eventsRoute && request.Header.Get("Accept") == eventsType {
			_, _ = io.WriteString(w, beginEvents(w)) // a browser comes back after an empty stream, and never after a 503
		} else {
			p.write(w)
		}
	}
}

func (s *Server) answer(c *call, r route) (err error) {
	if c.role, err = s.config.Access.admit(c.request, r.need); err != nil {
		return err
	}
	if err := c.parseQuery(strings.Fields(r.query)); err != nil {
		return err
	}
	if r.nats && !s.config.NATS.IsConnected() {
		return nats.ErrDisconnected
	}
	return r.handle(c)
}

// policy lets the page load only its own files, and makes the browser refuse markup from strings.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func withPolicy(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func file(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, name) }
}
