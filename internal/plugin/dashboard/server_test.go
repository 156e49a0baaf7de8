package dashboard

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

type request struct {
	method, path, host, origin, key string
	// raw is a path that is sent as it is, even if it is malformed.
	raw string
}

func send(t *testing.T, server *Server, r request) (status int, header http.Header, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), r.method, "http://"+server.listener.Addr().String()+r.path, nil)
	if err != nil {
		t.Fatal(err)
	}
	req.URL.Opaque = r.raw
	req.Host = cmp.Or(r.host, req.Host)
	if r.origin != "" {
		req.Header.Set("Origin", r.origin)
	}
	if r.key != "" {
		req.Header.Set("Authorization", "Bearer "+r.key)
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, response.Header, string(text)
}

func TestWhoIsAnswered(t *testing.T) {
	_, server := start(t)
	_, other := start(t)
	key, own := server.key, "http://"+server.listener.Addr().String()
	if want := "http://127.0.0.1:"; !strings.HasPrefix(server.URL(), want) || !strings.HasSuffix(server.URL(), "/#key="+key) {
		t.Errorf("the address is %s, want %s with the key in its fragment", server.URL(), want)
	}
	cases := map[string]struct {
		request
		want int
	}{
		"the page, with no key":    {request{path: "/jobs/team/train"}, 200},
		"a script":                 {request{path: "/page/app.js", origin: own}, 200},
		"data":                     {request{path: "/api/queues", key: key}, 200},
		"a forwarded port":         {request{path: "/api/queues", key: key, host: "localhost:9", origin: "http://localhost:9"}, 200},
		"a foreign host":           {request{path: "/api/queues", key: key, host: "rebound.example"}, 403},
		"a host that begins alike": {request{path: "/", host: "127.0.0.1.example:80"}, 403},
		"a foreign origin":         {request{path: "/api/queues", key: key, origin: "https://site.example"}, 403},
		"another port's origin":    {request{path: "/api/queues", key: key, origin: "http://" + other.listener.Addr().String()}, 403},
		"an opaque origin":         {request{path: "/page/app.js", origin: "null"}, 403},
		"another dashboard's key":  {request{path: "/api/queues", key: other.key}, 401},
		"a write":                  {request{method: "POST", path: "/api/queues", key: key}, 405},
		"the Kubernetes API":       {request{path: "/api/v1/secrets", key: key}, 404},
		"a missing queue":          {request{path: "/api/queues/gone", key: key}, 404},
		"a month that is none":     {request{path: "/api/usage?from=May", key: key}, 400},
	}
	for name, c := range cases {
		status, header, body := send(t, server, c.request)
		if status != c.want || header.Get("Content-Security-Policy") != policy || strings.Contains(body, key) {
			t.Errorf("%s gets %d, want %d with the policy and without the key: %v %s", name, status, c.want, header, body)
		}
	}
	for _, path := range []string{"session", "queues", "queues/main", "jobs", "jobs/team/train", "users", "history", "find/train", "nodes", "clusters", "usage"} {
		if status, _, _ := send(t, server, request{path: "/api/" + path}); status != http.StatusUnauthorized {
			t.Errorf("%s gives %d with no key", path, status)
		}
	}
}

// This fails if a new Go words its refusal differently.
func TestAStrayPercentSignGetsThePage(t *testing.T) {
	_, server := start(t)
	for _, raw := range []string{"/jobs/team/100%", "/%zz", "/api/find/%"} {
		status, header, body := send(t, server, request{raw: raw})
		if status != http.StatusBadRequest || header.Get("Content-Security-Policy") != policy || !strings.Contains(body, "/page/app.js") {
			t.Errorf("%s gets %d, want 400 with the policy and the page: %v %s", raw, status, header, body)
		}
	}
}

// An expired login must not look like a missing key.
func TestFailuresKeepTheirCause(t *testing.T) {
	cluster, server := start(t)
	for failure, want := range map[int]int{401: 502, 403: 403, 404: 404, 500: 502} {
		cluster.fail(failure)
		status, _, body := send(t, server, request{path: "/api/jobs", key: server.key})
		if status != want || !strings.Contains(body, http.StatusText(failure)) {
			t.Errorf("the cluster's %d becomes %d %s, want %d with its message", failure, status, body, want)
		}
	}
}

func TestAStartThatCannotWorkFails(t *testing.T) {
	_, running := start(t)
	cluster, config := newStandIn(t)
	taken := Options{Port: uint16(running.listener.Addr().(*net.TCPAddr).Port)}
	if _, err := Listen(t.Context(), config, taken); err == nil || !strings.Contains(err.Error(), "already in use") {
		t.Errorf("a port that is taken gives %v", err)
	}
	cluster.fail(http.StatusUnauthorized)
	if _, err := Listen(t.Context(), config, Options{}); err == nil || !strings.Contains(err.Error(), "Unauthorized") {
		t.Errorf("a login that is refused gives %v", err)
	}
}
