//go:build !cgo

package device

import (
	"errors"
	"reflect"

	"github.com/gomlx/compute/shapes"
)

func shareWithXLA(reflect.Value, int, []byte, shapes.Shape) error { return errors.ErrUnsupported }
