package yat

import (
	_ "embed"
	"sync"
)

//go:generate -command yatbox go run ../cmd/yatbox
//go:generate yatbox train --recipe prototype --out prototypes.safetensors --force --weights-only --backend xla:cpu

//go:embed prototypes.safetensors
var prototypesFile string

var prototypes = sync.OnceValues(func() (*Model, error) { return fromEmbedded(prototypesFile) })

// Prototypes returns the second built-in model: [Shakespeare]'s architecture and text, with
// recipe prototype. Its keys lie among real inputs, and it holds the text that each stands for.
func Prototypes() (*Model, error) { return prototypes() }
