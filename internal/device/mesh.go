package device

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/distributed"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/backend"
)

// A mesh is several of a backend's devices that run each program together. A program is written for one device, and
// its inputs say how they are split. XLA's Shardy divides the work to suit them, and adds the communication.
// Every output is whole on every device.
type mesh struct {
	devices *distributed.DeviceMesh // nil for one device
	// launching keeps the programs in one order on all devices. Otherwise each could wait for a different one.
	launching *sync.Mutex
}

const meshAxis = "devices"

// Over returns the backend's first so many devices as one, with programs of its own. It shares the backend and the
// count of its traffic.
func (d *Device) Over(count int) (*Device, error) {
	over, err := newDevice(d.Backend)
	if err != nil {
		return nil, err
	}
	over.traffic = d.traffic
	over.launching = d.launching
	if count > 1 {
		over.devices, err = distributed.NewDeviceMesh([]int{count}, []string{meshAxis})
	}
	return over, err
}

// Count is how many devices run each program.
func (m mesh) Count() int {
	if m.devices == nil {
		return 1
	}
	return m.devices.NumDevices()
}

// Available is how many devices the backend has, or on the host can be started with.
func (d *Device) Available() int {
	if d.OnHost() {
		return d.MostDevices
	}
	return d.NumDevices()
}

// Counts lists the numbers of the backend's devices that divide some number of parts.
func (d *Device) Counts(parts int) []int {
	return slices.DeleteFunc(vec.Range(d.Available() + 1)[1:], func(count int) bool { return parts%count != 0 })
}

// CheckCount returns an error unless so many devices can share some parts, such as a model's heads, equally.
func (d *Device) CheckCount(count, parts int, what string) error {
	counts := d.Counts(parts)
	if slices.Contains(counts, count) {
		return nil
	}
	cause := fmt.Sprintf("%d devices don't divide the %d %s", count, parts, what)
	if count < 1 || count > d.Available() {
		cause = fmt.Sprintf("backend %s has %s, not %d", d.Kind, show.Count(d.Available(), "device"), count)
	}
	remedy := anyOf(counts)
	if d.Kind == backend.Go {
		remedy += ", or --backend xla:cpu"
	}
	return fmt.Errorf("%s; use --devices %s", cause, remedy)
}

// anyOf spells some numbers as in "1, 2 or 4".
func anyOf(numbers []int) (text string) {
	for i, number := range numbers {
		switch i {
		case 0:
		case len(numbers) - 1:
			text += " or "
		default:
			text += ", "
		}
		text += strconv.Itoa(number)
	}
	return text
}

// A Split lists the axes along which an array may be divided among devices. It is divided along the first that they
// share equally. With no such axis, each device holds all of it.
type Split []int

// whole is the axis of an array that is not divided.
const whole = -1

// axisFor returns the axis along which an array with so many units on each axis is divided.
func (m mesh) axisFor(split Split, units []int) int {
	for _, axis := range split {
		if m.Count() > 1 && units[axis]%m.Count() == 0 {
			return axis
		}
	}
	return whole
}

// shareOf returns one device's share of an array's bytes, and its shape. It copies only if that is not one run of them.
func (m mesh) shareOf(bytes []byte, shape shapes.Shape, axis, device int) ([]byte, shapes.Shape) {
	if axis == whole {
		return bytes, shape
	}
	runs := vec.Size(shape.Dimensions[:axis])
	length := len(bytes) / runs / m.Count()
	shape = shape.Clone()
	shape.Dimensions[axis] /= m.Count()
	if runs == 1 {
		return bytes[device*length:][:length], shape
	}
	share := memory.Make[byte](runs * length)
	for run := range runs {
		copy(share[run*length:][:length], bytes[(run*m.Count()+device)*length:])
	}
	return share, shape
}

// sharding tells Shardy along which axis an array is divided. It is nil on one device.
func (m mesh) sharding(axis int) *distributed.ShardingSpec {
	if m.devices == nil {
		return nil
	}
	spec := distributed.NewReplicatedShardingSpec(m.devices)
	if axis != whole {
		spec.Axes = append(make([]distributed.AxisSpec, axis), distributed.AxisSpec{meshAxis})
	}
	return spec
}

// distribute sets an empty graph to run on the mesh.
func (m mesh) distribute(g *graph.Graph) error {
	if m.devices == nil {
		return nil
	}
	if err := g.SetAutoSharding(m.devices); err != nil {
		return err
	}
	numbers := make([]compute.DeviceNum, m.Count())
	for i := range numbers {
		numbers[i] = compute.DeviceNum(i)
	}
	return g.SetDeviceAssignment(numbers)
}

// finish compiles a graph.
func (m mesh) finish(g *graph.Graph, outputs []*graph.Node) error {
	if m.devices == nil {
		return g.Compile(outputs...)
	}
	return g.CompileWithSharding(outputs, slices.Repeat([]*distributed.ShardingSpec{m.sharding(whole)}, len(outputs)))
}
