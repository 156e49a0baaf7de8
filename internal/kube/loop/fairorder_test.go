package loop

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"k8s.io/client-go/tools/cache"
)

func TestAFloodInOneNamespaceDelaysAnotherByOneSync(t *testing.T) {
	type key struct{ cache.ObjectName }
	const flood = 10_000
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var got []string
	l := New("test", Options{}, func(_ context.Context, k key) error {
		got = append(got, k.String())
		if len(got) == flood+2 {
			stop()
		}
		return nil
	})
	var want []string
	for i := range flood {
		l.Add(key{cache.NewObjectName("flood", fmt.Sprint(i))})
		want = append(want, fmt.Sprint("flood/", i))
	}
	for _, name := range []string{"first", "second", "first"} {
		l.Add(key{cache.NewObjectName("other", name)})
	}
	l.Run(ctx)
	want = slices.Insert(slices.Insert(want, 1, "other/first"), 3, "other/second")
	if !slices.Equal(got, want) {
		t.Errorf("the order begins with %v, want %v and then the rest of the flood", got[:6], want[:6])
	}
}
