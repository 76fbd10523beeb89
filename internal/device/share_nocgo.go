//go:build !cgo

package device

import (
	"errors"
	"reflect"
)

func (*Array) shareWithXLA(reflect.Value, []byte) error { return errors.ErrUnsupported }
