package ledgerreader

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/workload"
)

// Query selects ended jobs. An empty field selects all.
type Query struct {
	Namespace, Queue string
	// Since and Until bound when they ended.
	Since, Until time.Time
	// Type is a kind as kubectl takes it, such as job or rayjobs.ray.io.
	Type, Name string
	User       string
	Outcomes   []ledger.Outcome
	// ID is that of one record. For a job that is not elastic it is the UID of its Workload.
	ID string
}

// Found is a record with its LocalQueue.
type Found struct {
	Queue types.NamespacedName
	*ledger.Record
}

func (q *Query) selects(r *ledger.Record) bool {
	named := q.Name == "" || r.Name == q.Name && (q.Type == "" || workload.IsType(q.Type, r.Kind)) || r.Workload == q.Name && workload.IsType(q.Type, "Workload")
	return named && (q.ID == "" || r.ID == q.ID) && r.End >= q.Since.Unix() && (q.Until.IsZero() || r.End < q.Until.Unix()) &&
		(q.User == "" || r.User == q.User) && (len(q.Outcomes) == 0 || slices.Contains(q.Outcomes, r.Outcome))
}

// decode decodes those of a list of records that may be selected. Decoding takes many times as long as a search of the text, so it passes
// over the records in which the ID, name or user that is asked for does not occur.
func (q *Query) decode(list []byte, records *[]ledger.Record) error {
	sought := cmp.Or(q.ID, q.Name, q.User)
	switch {
	case len(list) == 0:
		return nil
	case sought == "":
		return json.Unmarshal(list, records)
	}
	encoded := jsondoc.Encode(sought)
	if !bytes.Contains(list, encoded) {
		return nil
	}
	for _, text := range jsondoc.Peek[[]json.RawMessage](list) {
		if bytes.Contains(text, encoded) {
			var r ledger.Record
			if err := json.Unmarshal(text, &r); err != nil {
				return err
			}
			*records = append(*records, r)
		}
	}
	return nil
}

// Records returns the selected jobs in the order of their ends. It needs only the right to list UsageLedgers and UsagePages in the query's namespace.
func Records(ctx context.Context, client versioned.Interface, q Query) ([]Found, error) {
	ledgers, err := Ledgers(ctx, client, q.Namespace, q.Queue)
	if err != nil {
		return nil, err
	}
	recents, err := DecodeEach(ledgers, func(stored *sluice.UsageLedger) (records []ledger.Record, _ error) {
		err := ledger.ReadRecent(stored, func(text []byte) error {
			return q.decode(jsondoc.Peek[json.RawMessage](text, "jobs"), &records)
		})
		return records, err
	})
	if err != nil {
		return nil, err
	}
	pages, contents, err := Pages(ctx, client, q.Namespace, ledger.Jobs, q.Since, q.Until, func(page *sluice.UsagePage) bool {
		return q.Queue == "" || page.LocalQueue == q.Queue
	}, q.decode)
	if err != nil {
		return nil, err
	}
	type recordKey struct {
		queue types.NamespacedName
		id    string
	}
	var all []Found
	index := map[recordKey]int{}
	add := func(queue types.NamespacedName, records []ledger.Record) {
		for i := range records {
			r := &records[i]
			if !q.selects(r) {
				continue
			}
			// Of two records of one job, the second may lack runs that the first has taken from the ledger.
			if at, twice := index[recordKey{queue, r.ID}]; !twice {
				index[recordKey{queue, r.ID}], all = len(all), append(all, Found{queue, r})
			} else if r.RunSeconds > all[at].RunSeconds {
				all[at].Record = r
			}
		}
	}
	for i, records := range contents {
		add(QueueOf(&pages[i]), records)
	}
	for i, records := range recents {
		add(types.NamespacedName{Namespace: ledgers[i].Namespace, Name: ledgers[i].Name}, records)
	}
	slices.SortFunc(all, func(a, b Found) int {
		if a.End != b.End {
			return cmp.Compare(a.End, b.End)
		}
		return cmp.Or(cmp.Compare(a.QueuedAt, b.QueuedAt), cmp.Compare(a.Queue.Namespace, b.Queue.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return all, nil
}
