package device

import (
	"fmt"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/yatbox/yatbox/internal/memory"
)

// An Array is numbers in a backend's memory, which the garbage collector can't
// see: release it with [Release]. If it could not be made, using it is an error.
type Array struct {
	buffer  compute.Buffer
	shape   shapes.Shape
	release func() error
	err     error
}

// Upload copies values to the device.
func Upload[T float32 | int32](d *Device, values []T, shape ...int) (a Array) {
	a.err = guard(func() (err error) {
		a.shape = shapes.Make(dtypes.FromGenericsType[T](), shape...)
		if len(values) != a.shape.Size() {
			return fmt.Errorf("%d values don't fill the shape %v", len(values), shape)
		}
		if !d.HasSharedBuffers() {
			a.buffer, err = d.BufferFromFlatData(0, values, a.shape)
			return err
		}
		var shared any
		if a.buffer, shared, err = d.NewSharedBuffer(0, a.shape); err == nil {
			copy(shared.([]T), values)
		}
		return err
	})
	if a.err == nil {
		a.release = a.buffer.Finalize
	}
	return a
}

// Err says why the array could not be made.
func (a Array) Err() error { return a.err }

// Shape is the size of each axis.
func (a Array) Shape() []int { return a.shape.Dimensions }

// Floats copies a float32 array to the host.
func (a Array) Floats() ([]float32, error) {
	if a.err != nil {
		return nil, a.err
	}
	values := memory.Make[float32](a.shape.Size())
	return values, guard(func() error { return a.buffer.ToFlatData(values) })
}

// Release frees arrays. Those that are zero, or freed already, are passed over.
func Release(arrays ...Array) {
	for _, a := range arrays {
		if a.release != nil {
			_ = a.release() // It fails only on a closed backend, whose memory is gone.
		}
	}
}
