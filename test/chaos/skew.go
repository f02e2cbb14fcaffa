package chaos

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// skewed makes a client's clock seem to be ahead of the API server's. No process
// can be given a wall clock of its own, so every time that the client sends is
// moved forward, and every time that it receives is moved back.
type skewed struct {
	http.RoundTripper
	ahead time.Duration
}

func (s skewed) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Accept", runtime.ContentTypeJSON)
	r.Header.Del("Accept-Encoding")
	if r.Body != nil {
		body, err := jsonBody(r)
		if err != nil {
			return nil, err
		}
		body = shift(body, s.ahead)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	response, err := s.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		response.Header.Set("Date", date.Add(-s.ahead).Format(http.TimeFormat))
	}
	response.Body = &shifted{Closer: response.Body, lines: bufio.NewReader(response.Body), by: -s.ahead}
	return response, nil
}

func jsonBody(r *http.Request) ([]byte, error) {
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Header.Get("Content-Type") != runtime.ContentTypeProtobuf {
		return body, err
	}
	object, kind, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(*kind)
	r.Header.Set("Content-Type", runtime.ContentTypeJSON)
	return json.Marshal(object)
}

var wholeSeconds = regexp.MustCompile(`"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)

// shift keeps the length of the text, and any fractions of a second.
func shift(text []byte, by time.Duration) []byte {
	const layout = `"2006-01-02T15:04:05`
	return wholeSeconds.ReplaceAllFunc(text, func(stamp []byte) []byte {
		at, err := time.Parse(layout, string(stamp))
		if err != nil {
			return stamp
		}
		return at.Add(by).AppendFormat(nil, layout)
	})
}

// shifted goes by lines, which is how a watch separates its events.
type shifted struct {
	io.Closer
	lines *bufio.Reader
	by    time.Duration
	ready bytes.Buffer
}

func (s *shifted) Read(data []byte) (int, error) {
	if s.ready.Len() == 0 {
		line, err := s.lines.ReadBytes('\n')
		if len(line) == 0 {
			return 0, err
		}
		s.ready.Write(shift(line, s.by))
	}
	return s.ready.Read(data)
}
