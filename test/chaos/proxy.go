package chaos

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/gpuwarden/gpuwarden/test/cluster"
)

// proxy stands between one node's daemons and the API server, on loopback.
type proxy struct {
	*httptest.Server
	upstream http.Handler
	meddler  atomic.Pointer[meddler]
	// writing is read-locked by each write that is under way.
	writing sync.RWMutex
	// reopened is set during an outage, and closed at its end.
	reopened atomic.Pointer[chan struct{}]
}

// meddler decides what becomes of requests. Either function may be nil.
type meddler struct {
	// write passes a write on by calling send, which returns the API server's
	// status code. It reports whether the client gets that answer.
	write func(ctx context.Context, to target, send func() int) bool
	// watch is called before each piece of a watch is passed on.
	watch func(ctx context.Context, to target)
}

// target is what a request is about.
type target struct {
	resource, name, subresource string
	// path is the object's, without any subresource.
	path string
}

func targetOf(path string) target {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	skip := len([]string{"apis", "group", "version"})
	if parts[0] == "api" {
		skip--
	}
	if len(parts) > skip+2 && parts[skip] == "namespaces" {
		skip += 2
	}
	tail := slices.Concat(parts[min(skip, len(parts)):], []string{"", "", ""})
	return target{resource: tail[0], name: tail[1], subresource: tail[2], path: strings.TrimSuffix(path, "/"+tail[2])}
}

// newProxy starts a proxy whose clients' clocks seem to be ahead by skew.
func newProxy(c *cluster.Cluster, skew time.Duration) (*proxy, error) {
	server, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	certificate, err := c.Certificate()
	if err != nil {
		return nil, err
	}
	// With no token of its own, the proxy leaves each client its own rights.
	transport, err := rest.TransportFor(c.ConfigFor(""))
	if err != nil {
		return nil, err
	}
	if skew != 0 {
		transport = skewed{transport, skew}
	}
	quiet := log.New(io.Discard, "", 0)
	p := &proxy{}
	p.meddler.Store(&meddler{})
	p.upstream = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		ModifyResponse: func(response *http.Response) error {
			if r := response.Request; r.URL.Query().Get("watch") == "true" {
				response.Body = &stream{response.Body, func() {
					if watch := p.meddler.Load().watch; watch != nil {
						watch(r.Context(), targetOf(r.URL.Path))
					}
				}}
			}
			return nil
		},
	}
	p.Server = httptest.NewUnstartedServer(p)
	p.EnableHTTP2, p.TLS, p.Config.ErrorLog = true, &tls.Config{Certificates: []tls.Certificate{certificate}}, quiet
	p.StartTLS()
	return p, nil
}

func (p *proxy) stop() {
	p.CloseClientConnections()
	p.Close()
}

// meddle changes the meddler, once the writes that the last one holds are over.
func (p *proxy) meddle(m meddler) {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.meddler.Store(&m)
}

// outage acts as a load balancer with no ready backend: writes are refused and
// reads wait, until the returned function is called.
func (p *proxy) outage() (end func()) {
	reopened := make(chan struct{})
	p.reopened.Store(&reopened)
	return sync.OnceFunc(func() {
		p.reopened.Store(nil)
		close(reopened)
	})
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reopened := p.reopened.Load()
	if r.Method == http.MethodGet {
		if reopened != nil {
			select {
			case <-*reopened:
			case <-r.Context().Done():
			}
		}
		p.upstream.ServeHTTP(w, r)
		return
	}
	p.writing.RLock()
	defer p.writing.RUnlock()
	answer := httptest.NewRecorder()
	send := func() int {
		if p.reopened.Load() != nil {
			answer.WriteHeader(http.StatusServiceUnavailable)
		} else {
			p.upstream.ServeHTTP(answer, r)
		}
		return answer.Code
	}
	// Heartbeats would otherwise draw most of the meddling.
	if to, write := targetOf(r.URL.Path), p.meddler.Load().write; write == nil || reopened != nil || to.resource == "leases" {
		send()
	} else if !write(r.Context(), to, send) {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // the client may be dead by now
}

// stream calls a function whenever there is something to read.
type stream struct {
	io.ReadCloser
	before func()
}

func (s *stream) Read(data []byte) (int, error) {
	n, err := s.ReadCloser.Read(data)
	if n > 0 {
		s.before()
	}
	return n, err
}
