package entries

import (
	"crypto/rand"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

// Anybody who reaches the operator's port can send a review. So the entries whose answers tell about the cluster, or
// change something, call a path with a random key. They fail open, since the API server shows users the address of an
// entry that has failed closed. Those that must fail closed call the public paths, whose answers tell and change the least.

const (
	// answerName is the entry that the key is read from.
	answerName = "answers" + addedSuffix
	// secretPrefix begins the name of an entry's copy that calls the secret path.
	secretPrefix = "secret."
)

// Key returns the key that follows SecretPath in the entries of the mutating configuration, or "".
func Key(entries []Entry) (key string) {
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == answerName }); i >= 0 {
		_, key, _ = strings.Cut(ptr.Deref(address(entries[i]), ""), SecretPath)
	}
	return key
}

// NewKey returns a key of 128 random bits.
func NewKey() string { return strings.ToLower(rand.Text()) }

// CallsSecretPath reports whether an entry of the validating configuration, given by name, does.
func CallsSecretPath(name string) bool { return strings.HasPrefix(name, secretPrefix) }

// withKey returns the entries with the key in front of their path, and failing open.
func withKey(key string, entries ...Entry) []Entry {
	for i, e := range entries {
		if address := address(e); address != nil {
			last := strings.LastIndex(*address, "/")
			entries[i] = redirected(e, (*address)[last:], SecretPath+key+(*address)[last:])
		}
		entries[i].FailurePolicy = new(registrationv1.Ignore)
	}
	return entries
}

// secretCopies returns a copy of each validating entry, which makes the checks and gives the warnings that the public path does not.
func secretCopies(key string, public []Entry) (copies []Entry) {
	anyCreation := strings.NewReplacer(createdUnsafely, created, podCreatedUnsafely(), created)
	for _, e := range public {
		e = *e.DeepCopy()
		e.Name = secretPrefix + strings.TrimSuffix(strings.TrimSuffix(e.Name, addedSuffix), ".sluice.dev") + addedSuffix
		for i, condition := range e.MatchConditions {
			e.MatchConditions[i].Expression = anyCreation.Replace(condition.Expression)
		}
		copies = append(copies, e)
	}
	return withKey(key, copies...)
}

// answerEntries returns a copy of the shipped entry for QueueReviews, whose answer depends on who asks.
func answerEntries(key string, shipped []Entry) []Entry {
	i := slices.IndexFunc(shipped, func(e Entry) bool { return serves(e, sluice.SchemeGroupVersion.WithResource("queuereviews")) })
	if i < 0 {
		return nil
	}
	e := redirected(shipped[i], MutatePath, SecretPath+key)
	e.Name, e.FailurePolicy = answerName, new(registrationv1.Ignore)
	return []Entry{e}
}
