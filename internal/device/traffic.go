package device

import (
	"fmt"
	"sync/atomic"
)

// Traffic is what work has cost a device, apart from its arithmetic. Memory that a CPU reads in place counts as if it
// had been sent, so the figures show a GPU's costs on a machine that has none.
type Traffic struct {
	Launches     int64 `json:"launches"`
	Compilations int64 `json:"compilations"`
	BytesIn      int64 `json:"bytes_in"`
	BytesOut     int64 `json:"bytes_out"`
	// ResidentBytes is the part of BytesIn that stays on the device for later work, as weights do.
	// Like BytesIn, it is a sum over the devices.
	ResidentBytes int64 `json:"resident_bytes"`
}

// Plus returns the sum of two counts.
func (t Traffic) Plus(other Traffic) Traffic { return t.plusTimes(other, 1) }

// Since returns what has been added to an earlier count.
func (t Traffic) Since(earlier Traffic) Traffic { return t.plusTimes(earlier, -1) }

func (t Traffic) plusTimes(other Traffic, factor int64) Traffic {
	return Traffic{
		Launches:      t.Launches + factor*other.Launches,
		Compilations:  t.Compilations + factor*other.Compilations,
		BytesIn:       t.BytesIn + factor*other.BytesIn,
		BytesOut:      t.BytesOut + factor*other.BytesOut,
		ResidentBytes: t.ResidentBytes + factor*other.ResidentBytes,
	}
}

func (t Traffic) String() string {
	return fmt.Sprintf("%d launches, %d compilations; %d bytes in, and %d more that stay, as weights do; %d bytes out",
		t.Launches, t.Compilations, t.BytesIn-t.ResidentBytes, t.ResidentBytes, t.BytesOut)
}

// A cost is one of the figures of a [Traffic].
type cost int

const (
	launches cost = iota
	compilations
	bytesIn
	bytesOut
	residentBytes
	costs
)

type counters [costs]atomic.Int64

func (c *counters) read() Traffic {
	return Traffic{
		Launches:      c[launches].Load(),
		Compilations:  c[compilations].Load(),
		BytesIn:       c[bytesIn].Load(),
		BytesOut:      c[bytesOut].Load(),
		ResidentBytes: c[residentBytes].Load(),
	}
}

var allDevices counters

func (d *Device) count(what cost, amount int) {
	d.traffic[what].Add(int64(amount))
	allDevices[what].Add(int64(amount))
}

// CountResident notes that an array which was just sent will stay on the device.
func (d *Device) CountResident(a Array) { d.count(residentBytes, a.bytesOnEach()*d.Count()) }

// Traffic is the device's so far.
func (d *Device) Traffic() Traffic { return d.traffic.read() }

// TotalTraffic is that of every device that this process has opened, those for training included.
func TotalTraffic() Traffic { return allDevices.read() }
