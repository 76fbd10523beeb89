package yat

import (
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/backend"
)

// lanesFor returns the runtimes among which to share out rows that each add so
// many tokens. A small model's rows generate faster on cores of their own,
// where no thread waits for another. But each lane compiles for itself and copies
// the weights, so short work and wide models stay on the model's runtime.
func (m *Model) lanesFor(rows, tokens int) []*Runtime {
	const leastWork = 2000
	r := device.Must(m.Runtime())
	if rows < 2 || rows*tokens < leastWork || m.wide() || r.device.Kind == backend.CUDA {
		return []*Runtime{r}
	}
	return r.openLanes()
}

func (r *Runtime) openLanes() []*Runtime {
	const mostLanes = 8
	r.mu.Lock()
	defer r.mu.Unlock()
	device.Check(r.checkOpen())
	if r.lanes == nil {
		for _, member := range device.OpenTeam(r.device.Kind, mostLanes) {
			r.lanes = append(r.lanes, &Runtime{device: member})
		}
	}
	return r.lanes
}

// devices returns the runtime's own and its lanes', each once.
func (r *Runtime) devices() device.Team {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := device.Team{r.device}
	for _, lane := range r.lanes {
		all = append(all, lane.device)
	}
	return slices.Compact(all)
}
