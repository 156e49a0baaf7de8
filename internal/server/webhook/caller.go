package webhook

import (
	"cmp"
	"context"
	"crypto/subtle"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/server/webhook/entries"
)

type fromAPIServerKey struct{}

// fromAPIServer reports whether a review came with the key that only the API server knows. Any other may be made up, so it
// must change nothing, and its answer must name nothing that is stored.
func fromAPIServer(ctx context.Context) bool { return ctx.Value(fromAPIServerKey{}) != nil }

// route returns the path of a call without its key, and a context that says whether it had one.
func (h *Hooks) route(ctx context.Context, called string) (_ context.Context, path string, known bool) {
	rest, secret := strings.CutPrefix(called, entries.SecretPath)
	if !secret {
		return ctx, called, called == entries.MutatePath || called == entries.ValidatePath
	}
	key, name, _ := strings.Cut(rest, "/")
	if key == "" || subtle.ConstantTimeCompare([]byte(key), []byte(h.configurations.Key(ctx))) != 1 {
		return ctx, "", false
	}
	path = "/" + cmp.Or(name, entries.MutatePath[1:])
	all := []string{entries.MutatePath, entries.ValidatePath, entries.AdvisePath, entries.StripPath, entries.DisownPath, entries.KeepPath, entries.PresetPath}
	return context.WithValue(ctx, fromAPIServerKey{}, true), path, slices.Contains(all, path)
}
