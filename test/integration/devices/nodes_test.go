package devices_test

import "testing"

func TestNodesCountsAllocatedDevices(t *testing.T) {
	e := begin(t)
	e.plainQueue(plenty)
	e.addGPUs("plain", "large", 4)
	e.Job("job", "main", e.template("three", exactly(3, gpu)))
	e.wantOn("job", "plain")
	nodes := "nodes --flavor " + e.Name("plain")
	e.wantPluginSays(nodes, extendedGPU+" 4 1 3 0 0")
	e.finishAndFree("job")
	e.wantPluginSays(nodes, extendedGPU+" 4 4 0 0 0")
}
