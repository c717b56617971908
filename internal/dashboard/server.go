package dashboard

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/spokelet/spokelet/internal/diagnosis"
)

const (
	// mergeWindow is the least time between two updates. The changes in between are sent together.
	mergeWindow = 250 * time.Millisecond
	// keepalive is how long a stream may be silent. The page gives up after three times that.
	keepalive = 5 * time.Second
	// hubTimeout bounds what one request of the page does on the hub.
	hubTimeout = 30 * time.Second
	maxBody    = 16 << 10
)

//go:embed page
var page embed.FS

// Actions are what the page can do on the hub. Accept and Deny return what they did, in words.
type Actions interface {
	Inspect(ctx context.Context, cluster, work string) (*Inspection, error)
	Accept(context.Context, Shown) (string, error)
	Deny(context.Context, Shown) (string, error)
}

// Server serves one fleet to whoever has its URL.
type Server struct {
	fleet    *Fleet
	actions  Actions
	listener net.Listener
	port     string
	secret   string
}

// Listen opens a port on loopback. If port is 0, it picks a free one.
func Listen(ctx context.Context, port uint16, fleet *Fleet, actions Actions) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, fmt.Errorf("%w: give another --port, or none", err)
	}
	return &Server{
		fleet: fleet, actions: actions, listener: listener, port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port),
		secret: rand.Text(),
	}, nil
}

// URL returns the page's address. The secret is in the fragment, which a browser does not send to any server.
func (s *Server) URL() string { return "http://127.0.0.1:" + s.port + "/#" + s.secret }

// Serve returns nil once ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	api := http.NewServeMux()
	api.HandleFunc("GET /api/fleet", s.stream)
	api.HandleFunc("GET /api/cluster", s.inspect)
	api.HandleFunc("POST /api/accept", answer(s.actions.Accept))
	api.HandleFunc("POST /api/deny", answer(s.actions.Deny))
	all := http.NewServeMux()
	all.Handle("/api/", s.private(api))
	all.Handle("/page/", http.FileServerFS(page))
	all.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, page, "page/index.html")
	})

	server := &http.Server{
		Handler: s.guard(all), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// stream sends the whole fleet and then its changes, as lines of JSON. A slow
// page gets fewer and larger updates, and nothing queues for it.
func (s *Server) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	encoder, control := json.NewEncoder(w), http.NewResponseController(w)
	for sent := (&view{rows: map[string]*row{}}); ; {
		next, changed := s.fleet.catchUp(sent)
		if encoder.Encode(next) != nil || control.Flush() != nil {
			return
		}
		time.Sleep(mergeWindow)
		select {
		case <-changed:
		case <-time.After(keepalive):
		case <-r.Context().Done():
			return
		}
	}
}

func (s *Server) inspect(w http.ResponseWriter, r *http.Request) {
	cluster, work := r.FormValue("name"), r.FormValue("work")
	if err := diagnosis.Validate(cluster, work); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), hubTimeout)
	defer cancel()
	inspection, err := s.actions.Inspect(ctx, cluster, work)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(inspection) // An error means that the page was closed.
}

func answer(do func(context.Context, Shown) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var shown Shown
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&shown)
		if err == nil && (shown.CSR == "" || shown.Key == "") {
			err = errors.New("name the request and its key")
		}
		if err == nil {
			err = diagnosis.Validate(shown.Cluster, "")
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		// Closing the page must not leave a cluster approved but not accepted.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), hubTimeout)
		defer cancel()
		did, err := do(ctx, shown)
		if err != nil {
			http.Error(w, did+"\n"+err.Error(), http.StatusConflict)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprint(w, did)
	}
}
