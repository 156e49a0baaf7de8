package main

import "context"

// costs are the figures of what a load takes for each of its units.
type costs struct {
	unit                                    string
	writes, reads, webhooks, cpu, serverCPU figure
}

func costsOf(load, unit string) costs {
	each := func(what, suffix string) figure { return lower(load + ": " + what + " per " + unit + suffix) }
	return costs{
		unit: unit, writes: each("API writes", ""), reads: each("live reads", ""), webhooks: each("webhook calls", ""),
		cpu: each("operator CPU", ", ms"), serverCPU: each("API server and etcd CPU", ", ms"),
	}
}

// measure runs a load of so many units between two rests of the operator, and adds the costs to its figures.
func (c costs) measure(ctx context.Context, d *driver, units int, load func() (figures, error)) (figures, error) {
	before, err := d.awaitRest(ctx)
	if err != nil {
		return nil, err
	}
	f, err := load()
	if err != nil {
		return nil, err
	}
	after, err := d.awaitRest(ctx)
	if err != nil {
		return f, err
	}
	writes, count := after.writes[len(before.writes):], float64(units)
	printWrites(writes, units, c.unit)
	f[c.writes], f[c.reads], f[c.webhooks] = float64(len(writes))/count, (after.reads-before.reads)/count, (after.webhookCalls-before.webhookCalls)/count
	f[c.cpu], f[c.serverCPU] = milliseconds(after.cpu-before.cpu)/count, milliseconds(after.serverCPU-before.serverCPU)/count
	return f, nil
}
