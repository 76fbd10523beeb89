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
)

// An Array is numbers in a backend's memory. The garbage collector can't see that memory, so free it with [Release].
// An array that could not be made holds the error, and any use of the array returns it.
type Array struct {
	device  *Device
	buffer  compute.Buffer
	shape   shapes.Shape
	release func() error
	err     error
	donated bool
	view    []int // the shape that a program sees, if that is not the buffer's

	// A stored matrix has these in place of the buffer; see [Device.Hold].
	matrix    *matrix
	precision Precision
	outputs   [2]int
}

// Failed returns an array that holds only an error.
func Failed(err error) Array { return Array{err: err} }

// Upload copies values to the device.
func Upload[T float32 | int32](d *Device, values []T, shape ...int) Array {
	return d.uploadBytes(memory.Recast[byte](values), shapeOf(dtypes.FromGenericsType[T](), shape))
}

// Share is [Upload] without the copy, where the device is a CPU. The backend reads the values in place, so they must
// not change until the array is released.
func (d *Device) Share(values []float32, shape ...int) Array {
	return d.shareBytes(memory.Recast[byte](values), shapeOf(dtypes.Float32, shape))
}

func shapeOf(dtype dtypes.DType, dimensions []int) shapes.Shape {
	return shapes.Shape{DType: dtype, Dimensions: slices.Clone(dimensions)}
}

func (d *Device) uploadBytes(bytes []byte, shape shapes.Shape) Array {
	d.count(bytesIn, len(bytes))
	a := Array{device: d, shape: shape}
	a.err = guard(func() (err error) {
		if len(bytes) != a.Bytes() {
			return fmt.Errorf("%d bytes don't fill the shape %v", len(bytes), shape)
		}
		if !d.HasSharedBuffers() {
			a.buffer, err = d.BufferFromFlatData(0, typed(bytes, shape.DType), shape)
			return err
		}
		var shared any
		a.buffer, shared, err = d.NewSharedBuffer(0, shape)
		if err == nil {
			dtypes.CopyAnySlice(shared, typed(bytes, shape.DType))
		}
		return err
	})
	if a.err == nil {
		a.release = a.buffer.Finalize
	}
	return a
}

// Both CPU backends can read in place, and neither says so in GoMLX's interface. So shareBytes makes a buffer of
// one number, and points it at the bytes by reflection.
func (d *Device) shareBytes(bytes []byte, shape shapes.Shape) Array {
	const worthwhile = 32 << 10 // Go aligns every allocation of this size as XLA wants, but a file need not.
	address := uintptr(unsafe.Pointer(unsafe.SliceData(bytes)))
	if !d.OnHost() || len(bytes) < worthwhile || address%uintptr(d.Alignment) != 0 {
		return d.uploadBytes(bytes, shape)
	}
	one := shape.DType.Size()
	a := d.uploadBytes(bytes[:one], shapes.Make(shape.DType))
	if a.err != nil {
		return a
	}
	d.count(bytesIn, len(bytes)-one)
	a.shape = shape
	a.err = guard(func() error {
		fields := reflect.ValueOf(a.buffer).Elem()
		if held := fields.FieldByName("pjrtBuffer"); held.IsValid() {
			return a.shareWithXLA(held, bytes)
		}
		fields.FieldByName("RawShape").Set(reflect.ValueOf(shape))
		fields.FieldByName("RawBytes").SetBytes(bytes)
		fields.FieldByName("Flat").Set(reflect.ValueOf(typed(bytes, shape.DType)))
		return nil
	})
	return a
}

// typed views bytes as a slice of numbers.
func typed(bytes []byte, dtype dtypes.DType) any {
	return reflect.SliceAt(dtype.GoType(), unsafe.Pointer(unsafe.SliceData(bytes)), len(bytes)/dtype.Size()).Interface()
}

// Donated returns the array as an input that a program may write an output over. It is then only good to release.
// A program must be given the same inputs as donated at every run.
func (a Array) Donated() Array {
	a.donated = true
	return a
}

// Reshaped returns the array as an input that a program sees in another shape of the same size.
func (a Array) Reshaped(shape ...int) Array {
	if !slices.Equal(shape, a.Shape()) {
		a.view = append([]int{}, shape...)
	}
	return a
}

// Bytes is the array's size.
func (a Array) Bytes() int {
	if a.matrix != nil {
		return a.matrix.bytes
	}
	return a.shape.Size() * a.shape.DType.Size()
}

// IsFloat32 reports whether the array can be read with [Array.Floats].
func (a Array) IsFloat32() bool { return a.shape.DType == dtypes.Float32 }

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
	a.device.count(bytesOut, a.Bytes())
	return guard(func() error { return a.buffer.ToFlatData(values) })
}

// Release frees arrays. It passes over those that are zero, or were freed already.
func Release(arrays ...Array) {
	for _, a := range arrays {
		if a.release != nil {
			_ = a.release() // It fails only on a closed backend, whose memory is gone.
		}
	}
}
