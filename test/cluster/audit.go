package cluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None # Asking about one's own rights stores nothing.
  resources: [{group: authorization.k8s.io, resources: [selfsubjectaccessreviews]}]
- level: Metadata
  users: [%s]
  verbs: [create, update, patch, delete, deletecollection]
`

// Write is a request to change something that the operator sent, whether or not
// the API server accepted it.
type Write struct {
	Verb      string // create, update, patch, delete or deletecollection
	Resource  string // with the subresource, if any: "workloads", "workloads/status"
	Namespace string
	Name      string
	Code      int // of the response
	At        time.Time
}

func (w Write) String() string {
	return fmt.Sprintf("%s %s %s %s/%s: %d", w.At.Format("15:04:05.000"), w.Verb, w.Resource, w.Namespace, w.Name, w.Code)
}

// Writes is a list of requests, oldest first.
type Writes []Write

// Like returns the writes that agree with the pattern in each field it sets.
// A time in the pattern leaves out earlier writes.
func (writes Writes) Like(pattern Write) Writes {
	return slices.DeleteFunc(slices.Clone(writes), func(w Write) bool {
		return differs(pattern.Verb, w.Verb) || differs(pattern.Resource, w.Resource) ||
			differs(pattern.Namespace, w.Namespace) || differs(pattern.Name, w.Name) ||
			differs(pattern.Code, w.Code) || w.At.Before(pattern.At)
	})
}

func differs[T comparable](want, got T) bool {
	var unset T
	return want != unset && want != got
}

// AllWrites returns all of the operator's writes so far, from the API server's audit
// log. A write is logged a moment after its effect can be seen.
func (c *Cluster) AllWrites() (Writes, error) { return c.audit.read() }

// Writes leaves out the checkpoints of usage, which the clock brings into any count.
func (c *Cluster) Writes() (Writes, error) {
	all, err := c.AllWrites()
	return slices.DeleteFunc(all, func(w Write) bool { return w.Resource == "usageledgers" || w.Resource == "usagepages" }), err
}

type auditLog struct {
	path string

	mu     sync.Mutex // guards the fields below
	offset int64
	writes Writes
}

func (a *auditLog) read() (Writes, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	file, err := os.Open(a.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(a.offset, io.SeekStart); err != nil {
		return nil, err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // A half-written line is read next time.
			return slices.Clone(a.writes), nil
		} else if err != nil {
			return nil, err
		}
		var event struct {
			Verb                     string
			ObjectRef                struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus           struct{ Code int }
			RequestReceivedTimestamp time.Time
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading %s: %w", a.path, err)
		}
		object := event.ObjectRef
		if object.Subresource != "" {
			object.Resource += "/" + object.Subresource
		}
		a.writes = append(a.writes, Write{
			Verb: event.Verb, Resource: object.Resource, Namespace: object.Namespace, Name: object.Name,
			Code: event.ResponseStatus.Code, At: event.RequestReceivedTimestamp,
		})
		a.offset += int64(len(line))
	}
}
