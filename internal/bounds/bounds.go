// Package bounds words the error for a number that is out of range.
package bounds

import "fmt"

// Check returns an error that gives the valid range, unless value is in it.
func Check(what string, value, lowest, highest int) error {
	if value < lowest || value > highest {
		return fmt.Errorf("%s is %d; it must be from %d to %d", what, value, lowest, highest)
	}
	return nil
}
