// Package ledgerreader reads UsageLedgers and UsagePages from the API server, for the plugin and for the operator.
package ledgerreader

import (
	"context"
	"fmt"
	goruntime "runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/ledger"
)

// Ledgers lists those of a namespace, or of all, and only those with a name if one is given. It leaves out the ones
// that only keep the spending of a deleted namespace.
func Ledgers(ctx context.Context, client versioned.Interface, namespace, name string) ([]sluice.UsageLedger, error) {
	var opts metav1.ListOptions
	if name != "" {
		opts.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	}
	list, err := client.SluiceV1alpha1().UsageLedgers(namespace).List(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("reading the usage ledgers: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(stored sluice.UsageLedger) bool { return stored.KeptFor != nil }), nil
}

// QueueOf returns the LocalQueue of a page.
func QueueOf(page *sluice.UsagePage) types.NamespacedName {
	return types.NamespacedName{Namespace: page.Namespace, Name: page.LocalQueue}
}

// Pages returns the wanted pages about the time between two moments, and their contents. The ledgers must be read first, since what leaves one is in a
// page by then.
func Pages[T any](ctx context.Context, client versioned.Interface, namespace string, content ledger.Content, from, until time.Time, wanted func(*sluice.UsagePage) bool,
	decode func(text []byte, into *T) error,
) (pages []sluice.UsagePage, _ []T, _ error) {
	lister := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return client.SluiceV1alpha1().UsagePages(namespace).List(ctx, opts)
	})
	err := lister.EachListItem(ctx, metav1.ListOptions{LabelSelector: ledger.SelectPages(content, from, until)}, func(obj runtime.Object) error {
		if page := obj.(*sluice.UsagePage); wanted(page) {
			pages = append(pages, *page)
		}
		return nil
	})
	if err != nil {
		return nil, nil, fmt.Errorf("reading the usage pages: %w", err)
	}
	contents, err := DecodeEach(pages, func(page *sluice.UsagePage) (content T, _ error) {
		if err := packed.Read(page.Data, func(text []byte) error { return decode(text, &content) }); err != nil {
			return content, fmt.Errorf("UsagePage %s/%s is damaged: %w", page.Namespace, page.Name, err)
		}
		return content, nil
	})
	return pages, contents, err
}

// DecodeEach uses every core, since decoding is most of the time of a long report.
func DecodeEach[In, Out any](all []In, decode func(*In) (Out, error)) ([]Out, error) {
	decoded := make([]Out, len(all))
	var group errgroup.Group
	group.SetLimit(goruntime.GOMAXPROCS(0))
	for i := range all {
		group.Go(func() (err error) {
			decoded[i], err = decode(&all[i])
			return err
		})
	}
	return decoded, group.Wait()
}
