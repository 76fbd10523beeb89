package device

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/backend"
)

// Share is [Upload] without the copy, where the device is a CPU: the backend reads
// values in place, so they must not change until the array is released.
func (d *Device) Share(values []float32, shape ...int) Array {
	return d.shareBytes(memory.Recast[byte](values), shapes.Shape{DType: dtypes.Float32, Dimensions: slices.Clone(shape)})
}

// Both backends can read in place, and neither says so in GoMLX's interface. So
// shareBytes makes a buffer of one number, and points it at the bytes by reflection.
func (d *Device) shareBytes(bytes []byte, shape shapes.Shape) Array {
	const worthwhile, alignment = 32 << 10, 64 // Go aligns every allocation of this size as XLA wants, and a file need not.
	if d.Kind == backend.CUDA || len(bytes) < worthwhile || d.Kind == backend.CPU && uintptr(unsafe.Pointer(&bytes[0]))%alignment != 0 {
		return d.uploadBytes(bytes, shape)
	}
	a := d.uploadBytes(bytes[:shape.DType.Size()], shapes.Make(shape.DType))
	if a.err != nil {
		return a
	}
	a.shape = shape
	a.err = guard(func() error {
		fields := reflect.ValueOf(a.buffer).Elem()
		if d.Kind == backend.CPU {
			return a.shareWithXLA(fields, bytes)
		}
		fields.FieldByName("RawShape").Set(reflect.ValueOf(shape))
		fields.FieldByName("RawBytes").SetBytes(bytes)
		fields.FieldByName("Flat").Set(reflect.ValueOf(typed(bytes, shape.DType)))
		return nil
	})
	return a
}
