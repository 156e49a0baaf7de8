package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/test/cluster"
)

const (
	// An operator is at rest once it has gone this long without a write, and with little CPU.
	restPeriod = 3 * time.Second
	restingCPU = restPeriod / 10
	// One that stays busy without writing is taken to be at rest after this long.
	longestSilence = 30 * time.Second
)

// reading is what has been used so far.
type reading struct {
	writes              cluster.Writes // but for those of Leases
	cpu, serverCPU      time.Duration
	peakMemory          int64
	reads, webhookCalls float64
}

func (r reading) lastWrite() time.Time {
	if len(r.writes) == 0 {
		return time.Time{}
	}
	return r.writes[len(r.writes)-1].At
}

// awaitRest waits until the operator has done all that it is going to.
func (d *driver) awaitRest(ctx context.Context) (reading, error) {
	const steps = 6
	var history []reading
	for began := time.Now(); ; {
		r, err := d.readOperator()
		if err != nil {
			return r, err
		}
		history = append(history[max(0, len(history)-steps):], r)
		if oldest := history[0]; len(history) > steps && len(oldest.writes) == len(r.writes) {
			if r.cpu-oldest.cpu < restingCPU || min(time.Since(r.lastWrite()), time.Since(began)) > longestSilence {
				return r, d.readServer(ctx, &r)
			}
		}
		select {
		case <-ctx.Done():
			return r, fmt.Errorf("waiting for the operator to come to rest: %w", ctx.Err())
		case <-time.After(restPeriod / steps):
		}
	}
}

func (d *driver) readOperator() (r reading, err error) {
	if err := d.operator.Alive(); err != nil {
		return r, err
	}
	var errs [3]error
	r.writes, errs[0] = d.cluster.AllWrites()
	r.writes = slices.DeleteFunc(r.writes, func(w cluster.Write) bool { return w.Resource == "leases" })
	r.cpu, errs[1] = cpuTime(d.operator.PID())
	r.peakMemory, errs[2] = peakResident(d.operator.PID())
	return r, errors.Join(errs[:]...)
}

func (d *driver) readServer(ctx context.Context, r *reading) error {
	for _, pid := range d.cluster.ServerPIDs {
		used, err := cpuTime(pid)
		if err != nil {
			return err
		}
		r.serverCPU += used
	}
	metrics, err := d.cluster.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	for line := range strings.Lines(string(metrics)) {
		has := func(label string) bool { return strings.Contains(line, label) }
		value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " ")+1:]), 64)
		switch name, _, _ := strings.Cut(line, "{"); name {
		case "apiserver_admission_webhook_admission_duration_seconds_count":
			r.webhookCalls += value
		case "apiserver_request_total":
			if (has(`verb="GET"`) || has(`verb="LIST"`)) && (has(`group="batch"`) || has(`group="kueue.x-k8s.io"`) || has(`resource="pods"`)) {
				r.reads += value
			}
		}
	}
	return err
}

// startedEvents counts the one event that every operator emits for every Job, to show how many it drops.
func (d *driver) startedEvents(ctx context.Context) (int, error) {
	events, err := d.cluster.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=Started"})
	if err != nil {
		return 0, err
	}
	return len(events.Items), nil
}

// printWrites says where the writes went.
func printWrites(writes cluster.Writes, units int, unit string) {
	counts := map[string]int{}
	for _, w := range writes {
		if w.Code >= 400 {
			w.Resource += " (refused)"
		}
		counts[w.Resource]++
	}
	var parts []string
	for _, resource := range slices.Sorted(maps.Keys(counts)) {
		if share := float64(counts[resource]) / float64(units); share >= 0.005 {
			parts = append(parts, fmt.Sprintf("%s %.2f", resource, share))
		}
	}
	fmt.Printf("\nWrites per %s: %s\n", unit, strings.Join(parts, ", "))
}

func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The user and system times are the 12th and 13th fields after the name, in hundredths of a second.
	fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
	user, userErr := strconv.Atoi(fields[11])
	system, systemErr := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond, errors.Join(userErr, systemErr)
}

func peakResident(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10, err
}
