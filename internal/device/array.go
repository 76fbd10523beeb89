package device

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/ops"
)

// An Array is numbers in a backend's memory, which the garbage collector can't
// see: release it with [Release]. If it could not be made, using it is an error.
type Array struct {
	buffer   compute.Buffer
	shape    shapes.Shape
	release  func() error
	err      error
	matrix   *matrix // in place of the buffer; see [Device.Hold]
	donated  bool
	rounding ops.Rounding
	outputs  [2]int
}

// Upload copies values to the device.
func Upload[T float32 | int32](d *Device, values []T, shape ...int) Array {
	return d.uploadBytes(memory.Recast[byte](values), shapes.Shape{DType: dtypes.FromGenericsType[T](), Dimensions: slices.Clone(shape)})
}

func (d *Device) uploadBytes(bytes []byte, shape shapes.Shape) (a Array) {
	a.shape, a.err = shape, guard(func() (err error) {
		if len(bytes) != shape.Size()*shape.DType.Size() {
			return fmt.Errorf("%d bytes don't fill the shape %v", len(bytes), shape)
		}
		if !d.HasSharedBuffers() {
			a.buffer, err = d.BufferFromFlatData(0, typed(bytes, shape.DType), shape)
			return err
		}
		var shared any
		if a.buffer, shared, err = d.NewSharedBuffer(0, shape); err == nil {
			dtypes.CopyAnySlice(shared, typed(bytes, shape.DType))
		}
		return err
	})
	if a.err == nil {
		a.release = a.buffer.Finalize
	}
	return a
}

// typed views bytes as a slice of numbers.
func typed(bytes []byte, dtype dtypes.DType) any {
	return reflect.SliceAt(dtype.GoType(), unsafe.Pointer(unsafe.SliceData(bytes)), len(bytes)/dtype.Size()).Interface()
}

// Donated returns the array as an input whose memory the Go backend may write an output to. It is then only good to release.
func (a Array) Donated() Array {
	a.donated = true
	return a
}

// Bytes is the size of a plain array.
func (a Array) Bytes() int { return a.shape.Size() * a.shape.DType.Size() }

// Err says why the array could not be made.
func (a Array) Err() error { return a.err }

// Shape is the size of each axis.
func (a Array) Shape() []int { return a.shape.Dimensions }

// Floats copies a float32 array to the host.
func (a Array) Floats() ([]float32, error) {
	values := memory.Make[float32](a.shape.Size())
	return values, a.CopyTo(values)
}

// CopyTo is [Array.Floats] into memory of the array's size.
func (a Array) CopyTo(values []float32) error {
	if a.err != nil {
		return a.err
	}
	return guard(func() error { return a.buffer.ToFlatData(values) })
}

// Release frees arrays. Those that are zero, or freed already, are passed over.
func Release(arrays ...Array) {
	for _, a := range arrays {
		if a.release != nil {
			_ = a.release() // It fails only on a closed backend, whose memory is gone.
		}
	}
}
