package engine

import (
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/nn"
)

// For returns the runtime that holds a model. That is r, unless r was left to choose and the model needs several GPUs.
func (r *Runtime) For(w *nn.Weights, choose bool) (_ *Runtime, err error) {
	if choose && r.Device.MemoryBytes > 0 && r.Device.NumDevices() > 1 {
		r, err = r.over(fewest(r.Device.Counts(w.Config.Heads), weightBytes(w), r.Device.MemoryBytes))
	}
	if err == nil && r.Device.Count() > 1 {
		r.noteSplits(w)
	}
	return r, err
}

// fewest returns the first count of devices that holds some weights and leaves room to run them, or else the last.
func fewest(counts []int, weights, room int) int {
	const shareForWeights = 0.85
	for _, count := range counts {
		if float64(weights) <= shareForWeights*float64(count*room) {
			return count
		}
	}
	return counts[len(counts)-1]
}

// over returns the runtime of the backend's first so many devices.
func (r *Runtime) over(count int) (*Runtime, error) {
	if count == r.Device.Count() {
		return r, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wider[count] == nil {
		devices, err := r.Device.Over(count)
		if err != nil {
			return nil, err
		}
		r.wider[count] = NewRuntime(devices)
	}
	return r.wider[count], nil
}

// noteSplits has a model's matrices divided among the devices, whichever program is the first to need them.
func (r *Runtime) noteSplits(w *nn.Weights) {
	for _, field := range w.Fields(0) {
		if split := device.Split(field.Role.Split()); split != nil {
			r.plain(*field.Tensor).split.Store(&split)
		}
	}
}
