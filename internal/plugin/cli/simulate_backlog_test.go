package cli

import (
	"strings"
	"testing"
)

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

func TestSimulatingAUsersCaps(t *testing.T) {
	documents := queues("apiVersion: sluice.dev/v1alpha1\nkind: QueuePolicy\nmetadata: {name: main}\nspec: {perUser: {maxRunning: 1, maxWaiting: 1}}")
	for _, name := range []string{"alice-1", "alice-2", "alice-3", "bob-1"} {
		user, _, _ := strings.Cut(name, "-")
		documents = append(documents, strings.Replace(job(name, inMain, "cpu: 100m"), "metadata: {", "metadata: {annotations: {sluice.dev/user: "+user+"}, ", 1))
	}
	report := simulateText(t, documents, "-o", "json").report(t)
	var got []string
	for _, job := range report.Jobs {
		got = append(got, string(job.Outcome))
	}
	for _, warning := range report.Warnings {
		got = append(got, string(warning.Code)+" "+warning.Object.Name)
	}
	expect(t, got, []string{"Starts", "Unknown", "Unknown", "Starts", "TooManyWaiting alice-3"})
}
