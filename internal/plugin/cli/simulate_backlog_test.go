package cli

import "testing"

func TestSimulatingMaxWaiting(t *testing.T) {
	documents := queues("apiVersion: sluice.dev/v1alpha1\nkind: QueuePolicy\nmetadata: {name: main}\nspec: {perLocalQueue: {maxWaiting: 2}}")
	for _, name := range []string{"starts", "first", "second", "third", "fourth"} {
		documents = append(documents, job(name, inMain, "cpu: 2"))
	}
	var got []string
	for _, warning := range simulateText(t, documents, "-o", "json").report(t).Warnings {
		got = append(got, string(warning.Code)+" "+warning.Object.Name)
	}
	expect(t, got, []string{"TooManyWaiting third", "TooManyWaiting fourth"})
}
