package device

import (
	"maps"
	"reflect"

	"github.com/gomlx/gomlx/core/graph"
)

// markDonor lets XLA write one of a program's outputs over a parameter. go-xla passes a donation on when the program
// runs, but XLA uses it only if the program says so too, and go-xla has no call for that. So this finds the
// parameter's StableHLO value by reflection. The Go backend has no such value, and needs no mark.
func markDonor(parameter *graph.Node) {
	own := reflect.ValueOf(parameter).Elem().FieldByName("impl").Elem().FieldByName("outputOps").Index(0).Elem().Elem()
	value := own.FieldByName("value")
	if !value.IsValid() {
		return
	}
	attributes := (*map[string]any)(value.Elem().FieldByName("Attributes").Addr().UnsafePointer())
	marked := map[string]any{"jax.buffer_donor": true}
	maps.Copy(marked, *attributes) // They may say how the parameter is split.
	*attributes = marked
}
