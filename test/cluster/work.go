package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// ErrNotLeading means that a replica does not say what it has to do. It is a follower, is frozen or has exited,
// or it is another program than today's operator.
var ErrNotLeading = errors.New("the replica does not answer as a leader")

// Pending is the leader's reply at /debug/work.
type Pending struct {
	// Busy means that it writes so much that it postpones what only informs.
	Busy bool
	Work []Work
}

// Work is a key that a loop of the operator has yet to sync, or is syncing.
type Work struct {
	Loop, Key, State string
	// These are zero unless the key waits for a timer.
	Set, Due time.Time
}

// Pending asks a replica what it has yet to do. With fresh, it first lets its caches catch up with the API server.
func (o *Operator) Pending(ctx context.Context, fresh bool) (pending Pending, err error) {
	if o.debugAddress == "" || o.frozen.Load() {
		return pending, ErrNotLeading
	}
	url := "http://" + o.debugAddress + "/debug/work"
	if fresh {
		url += "?fresh"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return pending, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		if ctx.Err() == nil {
			err = fmt.Errorf("%w: %w", ErrNotLeading, err)
		}
		return pending, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return pending, err
	case response.StatusCode == http.StatusServiceUnavailable:
		return pending, ErrNotLeading
	case response.StatusCode != http.StatusOK:
		return pending, fmt.Errorf("%s answers %s: %s", url, response.Status, body)
	}
	err = json.Unmarshal(body, &pending)
	return pending, err
}
