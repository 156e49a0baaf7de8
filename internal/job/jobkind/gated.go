package jobkind

import (
	"fmt"

	"github.com/sluice/sluice/internal/kube/write"
)

// Edit returns the operations that do to a document what change does to a decoded copy of it. They name
// only what differs.
func Edit(doc []byte, change func(map[string]any) error) ([]write.Op, error) {
	after := decode(doc)
	if err := change(after); err != nil {
		return nil, err
	}
	return Pointer{}.diff(nil, decode(doc), after), nil
}

// Into adds the injection to a decoded pod, for good. It fails if the pod has another value for a key.
func (add Injection) Into(pod map[string]any) error {
	if add.Placed && !hasTopologyGate(pod) {
		return fmt.Errorf("it is to be placed in a topology, but lacks the scheduling gate %s", TopologyGate)
	}
	_, err := inject(pod, add.forPods(pod))
	return err
}
