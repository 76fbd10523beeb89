//go:build cgo

package device

import (
	"reflect"
	"unsafe"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/go-xla/pjrt"
)

// shareWithXLA puts a view of some bytes in the field that holds a buffer of PJRT's.
func shareWithXLA(field reflect.Value, device int, bytes []byte, shape shapes.Shape) error {
	held := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Interface().(**pjrt.Buffer)
	client := (*held).Client()
	view, err := client.CreateViewOfDeviceBuffer(
		unsafe.Pointer(&bytes[0]), shape.DType, shape.Dimensions, client.AddressableDevices()[device])
	if err != nil {
		return err
	}
	defer func() { *held = view }()
	return (*held).Destroy()
}
