package engine

import (
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/backend"
)

// Lanes returns the runtimes among which to share out rows that each add so many
// tokens. A small model's rows generate faster on cores of their own, where no
// thread waits for another. But each lane compiles for itself, so short work and
// wide models stay on the model's runtime.
func (m Model) Lanes(rows, tokens int) ([]*Runtime, error) {
	const leastWork, mostLanes = 2000, 8
	if rows < 2 || rows*tokens < leastWork || m.wide() || m.Device.Kind == backend.CUDA {
		return []*Runtime{m.Runtime}, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.residents == nil {
		return nil, ErrClosed
	}
	if m.lanes == nil {
		team, err := device.OpenTeam(m.Device.Kind, mostLanes)
		if err != nil {
			return nil, err
		}
		for _, member := range team {
			m.lanes = append(m.lanes, NewRuntime(member))
		}
	}
	return m.lanes, nil
}
