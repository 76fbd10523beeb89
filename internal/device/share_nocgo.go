//go:build !cgo

package device

import (
	"errors"
	"reflect"
)

func (*Array) shareWithXLA(reflect.Value, []float32) error { return errors.ErrUnsupported }
