//go:build cgo

package device

import (
	"reflect"
	"runtime"
	"unsafe"

	"github.com/gomlx/go-xla/pjrt"
)

func (a *Array) shareWithXLA(field reflect.Value, values []byte) error {
	held := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Interface().(**pjrt.Buffer)
	client := (*held).Client()
	view, err := client.CreateViewOfDeviceBuffer(unsafe.Pointer(&values[0]), a.shape.DType, a.shape.Dimensions)
	if err != nil {
		return err
	}
	finalize := a.release
	a.release = func() error {
		defer runtime.KeepAlive(values) // Go's collector never moves them, and until here it can't free them.
		return finalize()
	}
	defer func() { *held = view }()
	return (*held).Destroy()
}
