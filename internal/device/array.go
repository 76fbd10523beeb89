package device

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"unsafe"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/memory"
)

// An Array is numbers in a backend's memory. The garbage collector can't see that memory, so free it with [Release].
// An array that could not be made holds the error, and any use of the array returns it.
type Array struct {
	device  *Device
	buffers []compute.Buffer // one for each device
	shape   shapes.Shape
	axis    int // along which the devices divide it, or whole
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
	return UploadSplit(d, nil, values, shape...)
}

// UploadSplit is [Upload] for an array that several devices divide.
func UploadSplit[T float32 | int32](d *Device, split Split, values []T, shape ...int) Array {
	typed := shapeOf(dtypes.FromGenericsType[T](), shape)
	return d.send(memory.Recast[byte](values), typed, d.axisFor(split, shape), d.copyTo)
}

// Share is [Upload] without the copy, where the device is a CPU. The backend reads the values in place, so they must
// not change until the array is released.
func (d *Device) Share(values []float32, shape ...int) Array {
	return d.ShareSplit(nil, values, shape...)
}

// ShareSplit is [Device.Share] for an array that several devices divide.
func (d *Device) ShareSplit(split Split, values []float32, shape ...int) Array {
	return d.send(memory.Recast[byte](values), shapeOf(dtypes.Float32, shape), d.axisFor(split, shape), d.shareWith)
}

func shapeOf(dtype dtypes.DType, dimensions []int) shapes.Shape {
	return shapes.Shape{DType: dtype, Dimensions: slices.Clone(dimensions)}
}

// A transfer makes a buffer of some bytes on one device. If it reads them in place, it keeps them alive until release.
type transfer func(device int, bytes []byte, shape shapes.Shape) (_ compute.Buffer, release func() error, _ error)

// send gives each device its share of an array that is divided along an axis.
func (d *Device) send(bytes []byte, shape shapes.Shape, axis int, move transfer) Array {
	a := Array{device: d, shape: shape, axis: axis}
	if len(bytes) != a.Bytes() {
		return Failed(fmt.Errorf("%d bytes don't fill the shape %v", len(bytes), shape))
	}
	var releases []func() error
	a.release = func() (err error) {
		for _, release := range releases {
			err = errors.Join(err, release())
		}
		return err
	}
	a.err = guard(func() error {
		for device := range d.Count() {
			share, shareShape := d.shareOf(bytes, shape, axis, device)
			d.count(bytesIn, len(share))
			buffer, release, err := move(device, share, shareShape)
			if err != nil {
				return err
			}
			a.buffers = append(a.buffers, buffer)
			releases = append(releases, release)
		}
		return nil
	})
	return a
}

// copyTo is the [transfer] that copies.
func (d *Device) copyTo(device int, bytes []byte, shape shapes.Shape) (compute.Buffer, func() error, error) {
	number, values := compute.DeviceNum(device), typed(bytes, shape.DType)
	if !d.HasSharedBuffers() {
		buffer, err := d.BufferFromFlatData(number, values, shape)
		if err != nil {
			return nil, nil, err
		}
		return buffer, buffer.Finalize, nil
	}
	buffer, shared, err := d.NewSharedBuffer(number, shape)
	if err != nil {
		return nil, nil, err
	}
	dtypes.CopyAnySlice(shared, values)
	return buffer, buffer.Finalize, nil
}

// shareWith is the [transfer] that reads in place where it can. Both CPU backends can, and neither says so in GoMLX's
// interface. So it makes a buffer of one number, and points it at the bytes by reflection.
func (d *Device) shareWith(device int, bytes []byte, shape shapes.Shape) (compute.Buffer, func() error, error) {
	const worthwhile = 32 << 10 // Go aligns every allocation of this size as XLA wants, but a file need not.
	address := uintptr(unsafe.Pointer(unsafe.SliceData(bytes)))
	if !d.OnHost() || len(bytes) < worthwhile || address%uintptr(d.Alignment) != 0 {
		return d.copyTo(device, bytes, shape)
	}
	buffer, finalize, err := d.copyTo(device, bytes[:shape.DType.Size()], shapes.Make(shape.DType))
	if err != nil {
		return nil, nil, err
	}
	fields := reflect.ValueOf(buffer).Elem()
	if held := fields.FieldByName("pjrtBuffer"); held.IsValid() {
		release := func() error {
			defer runtime.KeepAlive(bytes) // Go's collector never moves them, and until here it can't free them.
			return finalize()
		}
		return buffer, release, shareWithXLA(held, device, bytes, shape)
	}
	fields.FieldByName("RawShape").Set(reflect.ValueOf(shape))
	fields.FieldByName("RawBytes").SetBytes(bytes)
	fields.FieldByName("Flat").Set(reflect.ValueOf(typed(bytes, shape.DType)))
	return buffer, finalize, nil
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

// bytesOnEach is the size of what each device holds of the array.
func (a Array) bytesOnEach() (bytes int) {
	switch {
	case a.matrix != nil && !a.matrix.Packed:
		for _, part := range a.matrix.parts {
			bytes += part.bytesOnEach()
		}
		return bytes
	case a.matrix != nil || a.axis == whole || a.err != nil:
		return a.Bytes()
	}
	return a.Bytes() / len(a.buffers)
}

// IsFloat32 reports whether the array can be read with [Array.Floats].
func (a Array) IsFloat32() bool { return a.shape.DType == dtypes.Float32 }

// Err says why the array could not be made.
func (a Array) Err() error { return a.err }

// Shape is the size of each axis.
func (a Array) Shape() []int { return a.shape.Dimensions }

// Floats copies a float32 array that is not split to the host.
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
	return guard(func() error { return a.buffers[0].ToFlatData(values) })
}

// Snapshot returns a function that gives, once, the numbers that a float32 array has now. The array may be donated or
// released before that. A GPU copies it within its own memory, which is far quicker than sending it to the host.
func (a Array) Snapshot() func() ([]float32, error) {
	if a.err != nil || a.device.OnHost() {
		values, err := a.Floats()
		return func() ([]float32, error) { return values, err }
	}
	type copying struct{}
	copied, err := a.device.RunFunc(copying{}, func(in []*graph.Node) []*graph.Node { return in }, a)
	return func() ([]float32, error) {
		if err != nil {
			return nil, err
		}
		defer Release(copied...)
		return copied[0].Floats()
	}
}

// Release frees arrays. It passes over those that are zero, or were freed already.
func Release(arrays ...Array) {
	for _, a := range arrays {
		if a.release != nil {
			_ = a.release() // It fails only on a closed backend, whose memory is gone.
		}
	}
}
