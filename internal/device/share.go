package device

import (
	"reflect"
	"unsafe"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/backend"
)

// Share is [Upload] without the copy, where the device is a CPU: the backend reads
// values in place, so they must not change until the array is released.
//
// Both backends can do that, and neither says so in GoMLX's interface. So this
// makes a buffer of one number, and points it at values by reflection.
func (d *Device) Share(values []float32, shape ...int) Array {
	const alignment, worthwhile = 64, 8 << 10 // Go aligns every allocation of this many floats.
	if d.Kind == backend.CUDA || len(values) < worthwhile || uintptr(unsafe.Pointer(&values[0]))%alignment != 0 {
		return Upload(d, values, shape...)
	}
	a := Upload(d, values[:1])
	if a.err != nil {
		return a
	}
	a.shape = shapes.Make(dtypes.Float32, shape...)
	a.err = guard(func() error {
		fields := reflect.ValueOf(a.buffer).Elem()
		if d.Kind == backend.CPU {
			return a.shareWithXLA(fields, values)
		}
		fields.FieldByName("RawShape").Set(reflect.ValueOf(a.shape))
		fields.FieldByName("RawBytes").SetBytes(memory.Recast[byte](values))
		fields.FieldByName("Flat").Set(reflect.ValueOf(values))
		return nil
	})
	return a
}
