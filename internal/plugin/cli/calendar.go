package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/explain/api"
)

// printCalendar prints nothing if there is neither a QuotaOverride nor a NodeReservation.
func printCalendar(out io.Writer, queues *api.Queues) error {
	s := new(sheet)
	type override = api.Override
	section(s, "QuotaOverrides:", queues.Overrides, []column[override]{
		{"NAME", true, func(o override) string { return o.Name }},
		{"CLUSTERQUEUE", true, func(o override) string { return o.ClusterQueue }},
		{"FLAVOR", true, func(o override) string { return o.Flavor }},
		{"RESOURCE", true, func(o override) string { return string(o.Resource) }},
		{"QUOTA", true, func(o override) string { return o.NominalQuota.String() }},
		{"FROM", true, func(o override) string { return timestamp(o.From.Local()) }},
		{"UNTIL", true, func(o override) string { return timestamp(o.Until.Local()) }},
		{"STATE", true, func(o override) string {
			switch {
			case o.InForce:
				return "InForce"
			case o.From.After(queues.Time.Time):
				return "Coming"
			}
			return "Outranked"
		}},
	})
	type reservation = api.Reservation
	section(s, "NodeReservations:", queues.Reservations, []column[reservation]{
		{"NAME", true, func(r reservation) string { return r.Name }},
		{"NODES", true, func(r reservation) string { return cmp.Or(r.NodeSelector, "(all)") }},
		{"FROM", true, func(r reservation) string { return timestamp(r.From.Local()) }},
		{"UNTIL", true, func(r reservation) string { return timestamp(r.Until.Local()) }},
		{"FOR", true, func(r reservation) string {
			names := slices.Clone(r.LocalQueues)
			if r.Others > 0 {
				names = append(names, fmt.Sprintf("(%d in other namespaces)", r.Others))
			}
			return cmp.Or(strings.Join(names, ","), "(maintenance)")
		}},
	})
	_, err := io.WriteString(out, s.String())
	return err
}
