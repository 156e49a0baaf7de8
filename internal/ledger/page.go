package ledger

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/packed"
)

// The labels of a UsagePage, by which readers select pages without fetching them.
const (
	// ContentLabel is one of the Contents.
	ContentLabel = "sluice.dev/content"
	// FromLabel and UntilLabel are the first and the last Unix second that the page is about.
	FromLabel  = "sluice.dev/from"
	UntilLabel = "sluice.dev/until"
	// BytesLabel is about how much room the page takes in etcd.
	BytesLabel = "sluice.dev/bytes"
)

// Content says what a page has.
type Content string

// The data of a page of days is a DayPage, and that of a page of jobs is a list of Records.
const (
	Days Content = "days"
	Jobs Content = "jobs"
)

// DayPage has days that were moved out of a ledger. See Recent.Series for when it counts.
type DayPage struct {
	Series int64 `json:"series"`
	Number int   `json:"number"`
	Days   []Day `json:"days"`
}

// pageOverhead is about what the API server stores of a page beside its data.
const pageOverhead = 800

// NewPage returns a page that is named after its content, so that making it twice stores it once.
func NewPage(localQueue string, content Content, data any, from, until int64) (*sluice.UsagePage, error) {
	page := &sluice.UsagePage{LocalQueue: localQueue}
	var err error
	page.Data, err = packed.Encode(data)
	digest := sha256.Sum256(slices.Concat([]byte(localQueue), page.Data))
	page.Name = fmt.Sprintf("%s-%s-%x", content, time.Unix(until, 0).UTC().Format("20060102"), digest[:10])
	page.Labels = map[string]string{
		ContentLabel: string(content), FromLabel: strconv.FormatInt(from, 10), UntilLabel: strconv.FormatInt(until, 10),
		BytesLabel: strconv.Itoa(base64.StdEncoding.EncodedLen(len(page.Data)) + pageOverhead),
	}
	return page, err
}

// SelectPages returns the label selector of the pages that are about any time from one moment until before another. Either may be zero.
func SelectPages(content Content, from, until time.Time) string {
	selector := ContentLabel + "=" + string(content)
	if from.Unix() > 0 {
		selector += fmt.Sprintf(",%s>%d", UntilLabel, from.Unix()-1)
	}
	if !until.IsZero() {
		selector += fmt.Sprintf(",%s<%d", FromLabel, max(until.Unix(), 0))
	}
	return selector
}

// NumberIn returns one of the numeric labels of a page, or 0.
func NumberIn(page metav1.Object, label string) int64 {
	number, _ := strconv.ParseInt(page.GetLabels()[label], 10, 64) // The operator wrote it.
	return number
}
