package device

import (
	"runtime"
)

// Check panics with err, if there is one.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must is [Check] for a call that also returns a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Catch is deferred to turn a panic with an error into *err. Faults such as
// an index out of range are bugs, and go on panicking.
func Catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		panic(cause)
	case error:
		*err = cause
	default:
		panic(cause)
	}
}
